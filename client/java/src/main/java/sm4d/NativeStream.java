package sm4d;

/** An sm4::Stream, with its arrays' bounds checked. Its calls take turns, to guard its memory. */
final class NativeStream {
  // The garbage collector may have to wait for one call.
  private static final int SLICE = 256 << 10;

  // Each method holds this object's lock, and so keeps it reachable.
  private final long address = new Handle(this, Native.newStream()).address;

  /** Whether it differs from the key before. */
  synchronized boolean setKey(byte[] key) {
    checkBounds(key, 0, 16);
    return Native.setKey(address, key);
  }

  synchronized void start(Sm4Cipher.Mode mode, boolean encrypts, byte[] iv) {
    check(Native.start(address, mode.ordinal(), encrypts, iv, iv.length));
  }

  synchronized void authenticate(byte[] aad, int offset, int size) {
    checkBounds(aad, offset, size);
    check(Native.authenticate(address, aad, offset, size));
  }

  synchronized void update(byte[] input, int offset, int size, byte[] output, int at) {
    if (size == 0) {
      return;
    }
    checkBounds(input, offset, size);
    checkBounds(output, at, size);
    for (int done = 0; done < size; ) {
      int part = Math.min(SLICE, size - done);
      check(Native.update(address, input, offset + done, part, output, at + done));
      done += part;
    }
  }

  synchronized void finish(byte[] tag, int offset, int size) {
    checkBounds(tag, offset, size);
    check(Native.finish(address, tag, offset, size));
  }

  synchronized boolean verify(byte[] tag, int offset, int size) {
    checkBounds(tag, offset, size);
    return Native.verify(address, tag, offset, size);
  }

  static void checkBounds(byte[] array, int offset, int size) {
    if ((offset | size) < 0 || size > array.length - offset) {
      throw new IndexOutOfBoundsException(size + " bytes at " + offset + " of " + array.length);
    }
  }

  private static void check(boolean wasTaken) {
    if (!wasTaken) {
      throw new IllegalStateException("the message is too long, or threads share this Cipher");
    }
  }
}
