package bench;

import cn.hutool.crypto.SmUtil;
import cn.hutool.crypto.symmetric.SM4;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.Provider;
import java.util.Arrays;
import java.util.Random;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.bouncycastle.crypto.engines.SM4Engine;
import org.bouncycastle.crypto.fpe.FPEFF1Engine;
import org.bouncycastle.crypto.params.FPEParameters;
import org.bouncycastle.crypto.params.KeyParameter;
import org.bouncycastle.jce.provider.BouncyCastleProvider;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;
import sm4d.CipherIn;
import sm4d.Client;
import sm4d.Sm4dProvider;

/** What sm4bench has JMH time. A case is two methods, whose names end in Ours and Theirs. */
@Fork(1)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 5, time = 1)
public class Cases {
  private static final byte[] KEY = bytes(16);
  private static final byte[] NO_CONTEXT = {};
  private static final int CHUNK = 16384;
  private static final int CHUNKS = 1024;

  private static byte[] bytes(int size) {
    byte[] bytes = new byte[size];
    new Random(size).nextBytes(bytes);
    return bytes;
  }

  private static void require(boolean agree) {
    if (!agree) {
      throw new IllegalStateException("an output is wrong");
    }
  }

  /** One provider's GCM under one key, with numbered nonces. */
  private static final class Gcm {
    private final Cipher cipher;
    private final SecretKeySpec key = new SecretKeySpec(KEY, "SM4");
    private final ByteBuffer nonce = ByteBuffer.allocate(12);

    Gcm(Provider provider) throws GeneralSecurityException {
      cipher = Cipher.getInstance("SM4/GCM/NoPadding", provider);
    }

    Cipher start(int use, long number) throws GeneralSecurityException {
      cipher.init(use, key, new GCMParameterSpec(128, nonce.putLong(4, number).array()));
      return cipher;
    }
  }

  @State(Scope.Thread)
  public static class Messages {
    @Param("64")
    int size;

    Gcm ours;
    Gcm theirs;
    byte[] input;
    byte[] output;
    long number;

    @Setup
    public void setUp() throws GeneralSecurityException {
      ours = new Gcm(new Sm4dProvider());
      theirs = new Gcm(new BouncyCastleProvider());
      input = bytes(size);
      output = new byte[size + 16];
      require(
          Arrays.equals(
              ours.start(Cipher.ENCRYPT_MODE, 0).doFinal(input),
              theirs.start(Cipher.ENCRYPT_MODE, 0).doFinal(input)));
    }

    int seal(Gcm side) throws GeneralSecurityException {
      return side.start(Cipher.ENCRYPT_MODE, ++number).doFinal(input, 0, size, output);
    }
  }

  @Benchmark
  public int gcmOurs(Messages messages) throws GeneralSecurityException {
    return messages.seal(messages.ours);
  }

  @Benchmark
  public int gcmTheirs(Messages messages) throws GeneralSecurityException {
    return messages.seal(messages.theirs);
  }

  @State(Scope.Thread)
  public static class Stored {
    final byte[] value = bytes(32);
    final byte[] buffer = new byte[4 * CHUNK];
    final SM4 hutool = SmUtil.sm4(KEY);
    final byte[][] chunks = new byte[CHUNKS][];
    Client client;
    Gcm theirs;
    byte[] object;

    @Setup
    public void setUp() throws GeneralSecurityException, IOException {
      client = Client.builder().cipherIn(CipherIn.CLIENT).build();
      theirs = new Gcm(new BouncyCastleProvider());
      byte[] plaintext = bytes(CHUNKS * CHUNK);
      for (int i = 0; i < CHUNKS; i++) {
        chunks[i] = theirs.start(Cipher.ENCRYPT_MODE, i).doFinal(plaintext, i * CHUNK, CHUNK);
      }
      ByteArrayOutputStream sealed = new ByteArrayOutputStream();
      client.encryptObject("bench", new ByteArrayInputStream(plaintext), sealed, NO_CONTEXT);
      object = sealed.toByteArray();
      require(read() == plaintext.length);
      require(
          Arrays.equals(
              value, client.decrypt(client.encrypt("bench", value, NO_CONTEXT), NO_CONTEXT)));
    }

    long read() throws IOException {
      long total = 0;
      try (InputStream stream = client.decrypting(new ByteArrayInputStream(object), NO_CONTEXT)) {
        for (int size = stream.read(buffer); size >= 0; size = stream.read(buffer)) {
          total += size;
        }
      }
      return total;
    }

    @TearDown
    public void close() {
      client.close();
    }
  }

  @Benchmark
  public long readOurs(Stored stored) throws IOException {
    return stored.read();
  }

  @Benchmark
  public long readTheirs(Stored stored) throws GeneralSecurityException {
    long total = 0;
    for (int i = 0; i < CHUNKS; i++) {
      total +=
          stored
              .theirs
              .start(Cipher.DECRYPT_MODE, i)
              .doFinal(stored.chunks[i], 0, CHUNK + 16, stored.buffer);
    }
    return total;
  }

  @Benchmark
  public byte[] recordOurs(Stored stored) {
    return stored.client.encrypt("bench", stored.value, NO_CONTEXT);
  }

  @Benchmark
  public byte[] recordTheirs(Stored stored) {
    return stored.hutool.encrypt(stored.value);
  }

  /** It is given a key, 18 digits and what libsm4 made of them, as strings of digits. */
  @State(Scope.Thread)
  public static class Digits {
    @Param("")
    String key;

    @Param("")
    String digits;

    @Param("")
    String expected;

    final FPEFF1Engine engine = new FPEFF1Engine(new SM4Engine());
    final byte[] output = new byte[18];
    byte[] input;

    private static byte[] numerals(String text) {
      byte[] numerals = new byte[text.length()];
      for (int i = 0; i < numerals.length; i++) {
        numerals[i] = (byte) (text.charAt(i) - '0');
      }
      return numerals;
    }

    @Setup
    public void setUp() {
      engine.init(true, new FPEParameters(new KeyParameter(numerals(key)), 10, NO_CONTEXT));
      input = numerals(digits);
      engine.processBlock(input, 0, input.length, output, 0);
      require(Arrays.equals(output, numerals(expected)));
    }
  }

  @Benchmark
  public int ff1Theirs(Digits digits) {
    return digits.engine.processBlock(digits.input, 0, digits.input.length, digits.output, 0);
  }
}
