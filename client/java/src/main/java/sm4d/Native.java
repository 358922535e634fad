package sm4d;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** libsm4, through JNI. It checks no size or offset. An address is a {@link Handle}'s. */
final class Native {
  /** Why the library cannot be used, or null if it can. */
  static final String FAILURE = load();

  private Native() {}

  private static String load() {
    String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    try (InputStream library = Native.class.getResourceAsStream(platform + "/libsm4d_jni.so")) {
      if (library == null) {
        return "the jar has no library for " + platform;
      }
      // Only its owner can open the folder.
      Path folder = Files.createTempDirectory("sm4d").toAbsolutePath();
      Path file = folder.resolve("libsm4d_jni.so");
      try {
        Files.copy(library, file);
        System.load(file.toString());
      } finally {
        Files.deleteIfExists(file);
        Files.delete(folder);
      }
      return null;
    } catch (IOException | LinkageError | SecurityException e) {
      return "the jar's library did not load from java.io.tmpdir: " + e;
    }
  }

  static native String backend();

  static native void free(long address);

  static native long newStream();

  /** Whether the key differs from the one before. */
  static native boolean setKey(long stream, byte[] key);

  /** These five are sm4::Stream's, and say whether it took the call. */
  static native boolean start(long stream, int mode, boolean encrypts, byte[] iv, int size);

  static native boolean authenticate(long stream, byte[] aad, int offset, int size);

  static native boolean update(
      long stream, byte[] input, int offset, int size, byte[] output, int outputOffset);

  static native boolean finish(long stream, byte[] tag, int offset, int size);

  static native boolean verify(long stream, byte[] tag, int offset, int size);

  static native long newRecordKey(byte[] head, byte[] subkey, long nanoseconds, int maxRecords);

  static native boolean hasExpired(long key);

  /** False if the key's time or records have run out, or the kernel gave no nonce. */
  static native boolean sealRecord(
      long key, byte[] value, int size, byte[] context, int contextSize, byte[] record);

  /** Whether the record is authentic. */
  static native boolean openRecord(
      long key, byte[] record, int size, byte[] context, int contextSize, byte[] value);

  static native long newChunkKey(byte[] key, byte[] baseNonce);

  /** What is wrong, or null. If anything is, none of the output may be used. */
  static native String cryptChunks(
      long key,
      boolean encrypts,
      long first,
      byte[] input,
      int offset,
      int size,
      boolean endsObject,
      byte[] output);
}
