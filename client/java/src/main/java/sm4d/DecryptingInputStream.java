package sm4d;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;

/** An object's plaintext. It gives no byte before that is authenticated, and a failure lasts. */
final class DecryptingInputStream extends InputStream {
  private final InputStream source;
  private final Chunks chunks;
  // They grow, so that a small object takes little memory.
  private byte[] sealed = {};
  private byte[] plain = {};
  private int position;
  private int limit;
  private long nextChunk;
  private boolean hasEnded;
  private IOException failure;

  DecryptingInputStream(InputStream source, Chunks chunks) {
    this.source = source;
    this.chunks = chunks;
  }

  /** Fills {@code buffer} unless the stream ends first, and returns how much it got. */
  static int fill(InputStream source, byte[] buffer) throws IOException {
    int size = 0;
    while (size < buffer.length) {
      int count = source.read(buffer, size, buffer.length - size);
      if (count < 0) {
        break;
      }
      size += count;
    }
    return size;
  }

  @Override
  public int read() throws IOException {
    return hasMore() ? plain[position++] & 0xff : -1;
  }

  @Override
  public int read(byte[] buffer, int offset, int size) throws IOException {
    NativeStream.checkBounds(buffer, offset, size);
    if (size == 0 || !hasMore()) {
      return size == 0 ? 0 : -1;
    }
    int count = Math.min(size, limit - position);
    System.arraycopy(plain, position, buffer, offset, count);
    position += count;
    return count;
  }

  @Override
  public int available() {
    return limit - position;
  }

  private boolean hasMore() throws IOException {
    if (failure != null) {
      throw failure;
    }
    if (position == limit && !hasEnded) {
      // The source may have lost its place, so that no later read is sound.
      failure = new IOException("an earlier read of the object failed");
      try {
        refill();
        failure = null;
      } catch (Sm4dException e) {
        failure = new IOException(e.getMessage(), e);
        throw failure;
      }
    }
    return position < limit;
  }

  private void refill() throws IOException {
    int count = (int) Math.min(nextChunk + 1, chunks.together());
    if (sealed.length != count * Chunks.SEALED) {
      Arrays.fill(plain, (byte) 0);
      sealed = new byte[count * Chunks.SEALED];
      plain = new byte[count * Chunks.PLAIN];
    }
    int size = fill(source, sealed);
    hasEnded = size < sealed.length;
    limit = chunks.open(nextChunk, sealed, size, hasEnded, plain);
    position = 0;
    nextChunk += count;
  }

  @Override
  public void close() throws IOException {
    failure = new IOException("the stream is closed");
    position = limit;
    Arrays.fill(plain, (byte) 0);
    chunks.close();
    source.close();
  }
}
