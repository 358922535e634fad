package sm4d;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.NonWritableChannelException;
import java.nio.channels.SeekableByteChannel;
import java.util.Arrays;

/** A seekable view of an object's plaintext, which fetches only the chunks that are read. */
final class ObjectChannel implements SeekableByteChannel {
  private final SeekableByteChannel source;
  private final Chunks chunks;
  private final long lastChunk;
  private final int lastChunkBytes;
  private boolean isEndProven;
  private long position;
  private byte[] plain = {};
  private long heldFrom;
  private int heldBytes;

  ObjectChannel(SeekableByteChannel source, Chunks chunks) throws IOException {
    this.source = source;
    this.chunks = chunks;
    long body = source.size() - Chunks.HEADER_BYTES;
    lastChunk = body / Chunks.SEALED;
    lastChunkBytes = (int) (body % Chunks.SEALED);
  }

  @Override
  public synchronized int read(ByteBuffer buffer) throws IOException {
    checkOpen();
    if (!buffer.hasRemaining()) {
      return 0;
    }
    if (position < heldFrom || position >= heldFrom + heldBytes) {
      long first = position / Chunks.PLAIN;
      if (first >= lastChunk && position >= size()) {
        return -1;
      }
      long wanted = (position % Chunks.PLAIN + buffer.remaining() - 1) / Chunks.PLAIN + 1;
      load(first, (int) Math.min(Math.min(wanted, chunks.together()), lastChunk - first));
    }
    int offset = (int) (position - heldFrom);
    int count = Math.min(buffer.remaining(), heldBytes - offset);
    buffer.put(plain, offset, count);
    position += count;
    return count;
  }

  /** Opens so many whole chunks or, with none, the last one. */
  private void load(long first, int count) throws IOException {
    heldBytes = 0;
    byte[] sealed = new byte[count == 0 ? lastChunkBytes : count * Chunks.SEALED];
    if (plain.length < sealed.length) {
      Arrays.fill(plain, (byte) 0);
      plain = new byte[sealed.length];
    }
    source.position(Chunks.HEADER_BYTES + first * Chunks.SEALED);
    try {
      if (DecryptingInputStream.fill(Channels.newInputStream(source), sealed) < sealed.length) {
        throw new Sm4dException.DataLoss("the object was truncated while it was open");
      }
      heldBytes = chunks.open(first, sealed, sealed.length, count == 0, plain);
    } catch (Sm4dException e) {
      throw new IOException(e.getMessage(), e);
    }
    heldFrom = first * Chunks.PLAIN;
  }

  /** Opens the last chunk, which proves it. */
  @Override
  public synchronized long size() throws IOException {
    checkOpen();
    if (!isEndProven) {
      load(lastChunk, 0);
      isEndProven = true;
    }
    return lastChunk * Chunks.PLAIN + lastChunkBytes - Chunks.TAG;
  }

  @Override
  public synchronized long position() throws IOException {
    checkOpen();
    return position;
  }

  @Override
  public synchronized SeekableByteChannel position(long to) throws IOException {
    checkOpen();
    if (to < 0) {
      throw new IllegalArgumentException("a position cannot be negative");
    }
    position = to;
    return this;
  }

  @Override
  public int write(ByteBuffer buffer) {
    throw new NonWritableChannelException();
  }

  @Override
  public SeekableByteChannel truncate(long size) {
    throw new NonWritableChannelException();
  }

  @Override
  public boolean isOpen() {
    return source.isOpen();
  }

  @Override
  public synchronized void close() throws IOException {
    Arrays.fill(plain, (byte) 0);
    chunks.close();
    source.close();
  }

  private void checkOpen() throws ClosedChannelException {
    if (!isOpen()) {
      throw new ClosedChannelException();
    }
  }
}
