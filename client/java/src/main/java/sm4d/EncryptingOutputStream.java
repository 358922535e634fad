package sm4d;

import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;

/**
 * Takes plaintext, and gives its target the object. Call {@link #finish} after the last write. A
 * stream that is only closed, as when an exception leaves its block, leaves an object that will not
 * open, so a cut input is never sealed as whole.
 */
public final class EncryptingOutputStream extends OutputStream {
  /** Writes an object to a target. It takes whole chunks, until the end. */
  interface Sealer {
    void seal(byte[] input, int offset, int size, boolean endsObject) throws IOException;

    void close();
  }

  private static final int MOST_TOGETHER = 16 * Chunks.PLAIN;

  private final OutputStream target;
  private final Sealer sealer;
  private final byte[] held = new byte[Chunks.PLAIN];
  private int heldBytes;
  private boolean takesInput = true;
  private boolean isFinished;
  private boolean isClosed;

  EncryptingOutputStream(OutputStream target, Sealer sealer) {
    this.target = target;
    this.sealer = sealer;
  }

  /** A Sealer for this process. */
  static Sealer inProcess(Chunks chunks, OutputStream target) {
    return new Sealer() {
      private byte[] sealed = {};
      private long nextChunk;

      @Override
      public void seal(byte[] input, int offset, int size, boolean endsObject) throws IOException {
        int room = (size / Chunks.PLAIN + 1) * Chunks.SEALED;
        sealed = sealed.length < room ? new byte[room] : sealed;
        long first = nextChunk;
        nextChunk += size / Chunks.PLAIN;
        target.write(sealed, 0, chunks.seal(first, input, offset, size, endsObject, sealed));
      }

      @Override
      public void close() {
        chunks.close();
      }
    };
  }

  @Override
  public void write(int value) throws IOException {
    write(new byte[] {(byte) value}, 0, 1);
  }

  @Override
  public synchronized void write(byte[] input, int offset, int size) throws IOException {
    NativeStream.checkBounds(input, offset, size);
    checkTakesInput();
    for (int done = 0; done < size; ) {
      int count = Math.min(size - done, MOST_TOGETHER);
      if (heldBytes == 0 && count >= Chunks.PLAIN) {
        count -= count % Chunks.PLAIN;
        seal(input, offset + done, count, false);
      } else {
        count = Math.min(count, held.length - heldBytes);
        System.arraycopy(input, offset + done, held, heldBytes, count);
        heldBytes = (heldBytes + count) % held.length;
        if (heldBytes == 0) {
          seal(held, 0, held.length, false);
        }
      }
      done += count;
    }
  }

  /** Ends the object, and flushes the target. */
  public synchronized void finish() throws IOException {
    if (isFinished) {
      return;
    }
    checkTakesInput();
    seal(held, 0, heldBytes, true);
    target.flush();
    isFinished = true;
    release();
  }

  /** The last part of a chunk stays behind, since it cannot be sealed yet. */
  @Override
  public void flush() throws IOException {
    target.flush();
  }

  /** Closes the target, and throws unless {@link #finish} has succeeded. */
  @Override
  public synchronized void close() throws IOException {
    if (isClosed) {
      return;
    }
    isClosed = true;
    release();
    target.close();
    if (!isFinished) {
      throw new IOException("the object is not whole: call finish() before close()");
    }
  }

  void release() {
    takesInput = false;
    Arrays.fill(held, (byte) 0);
    sealer.close();
  }

  private void checkTakesInput() throws IOException {
    if (!takesInput) {
      throw new IOException("the object has ended, or an earlier write failed");
    }
  }

  // After a failure no chunk is sealed again, since that could reuse a nonce.
  private void seal(byte[] input, int offset, int size, boolean endsObject) throws IOException {
    takesInput = false;
    try {
      sealer.seal(input, offset, size, endsObject);
    } catch (Sm4dException e) {
      throw new IOException(e.getMessage(), e);
    }
    takesInput = !endsObject;
  }
}
