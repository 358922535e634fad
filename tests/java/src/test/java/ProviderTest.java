import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import cn.hutool.crypto.Mode;
import cn.hutool.crypto.Padding;
import cn.hutool.crypto.SecureUtil;
import cn.hutool.crypto.SmUtil;
import cn.hutool.crypto.asymmetric.SM2;
import cn.hutool.crypto.symmetric.SM4;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.Provider;
import java.security.spec.AlgorithmParameterSpec;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import javax.crypto.AEADBadTagException;
import javax.crypto.Cipher;
import javax.crypto.IllegalBlockSizeException;
import javax.crypto.ShortBufferException;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.bouncycastle.jce.provider.BouncyCastleProvider;
import org.junit.Test;
import sm4d.Sm4dProvider;

/** The JCA provider, beside BouncyCastle. */
public class ProviderTest {
  private static final Provider OURS = new Sm4dProvider();
  private static final Provider THEIRS = new BouncyCastleProvider();
  private static final String GCM = "SM4/GCM/NoPadding";
  private static final String[] NAMES = {
    "SM4",
    "SM4/ECB/NoPadding",
    "SM4/CBC/PKCS5Padding",
    "sm4/cbc/nopadding",
    "SM4/CTR/NoPadding",
    "SM4/CTR/PKCS7Padding",
    GCM
  };

  private final Random random = new Random(1);
  private final SecretKeySpec key = new SecretKeySpec(bytes(16), "SM4");

  private byte[] bytes(int size) {
    byte[] bytes = new byte[size];
    random.nextBytes(bytes);
    return bytes;
  }

  private Cipher cipher(String name, Provider from, int use, AlgorithmParameterSpec spec)
      throws GeneralSecurityException {
    Cipher cipher = Cipher.getInstance(name, from);
    cipher.init(use, key, spec);
    return cipher;
  }

  private AlgorithmParameterSpec specFor(String name) {
    if (name.equals(GCM)) {
      byte[] iv = bytes(random.nextBoolean() ? 12 : 1 + random.nextInt(40));
      return random.nextInt(4) == 0
          ? new IvParameterSpec(iv)
          : new GCMParameterSpec(96 + 8 * random.nextInt(5), iv);
    }
    byte[] iv = bytes(name.contains("CTR") && random.nextBoolean() ? 8 + random.nextInt(6) : 16);
    if (iv.length == 16 && random.nextBoolean()) {
      Arrays.fill(iv, 1 + random.nextInt(14), 16, (byte) 0xff);
    }
    return name.equals("SM4") || name.contains("ECB") ? null : new IvParameterSpec(iv);
  }

  private ByteBuffer buffer(int size) {
    return random.nextBoolean() ? ByteBuffer.allocate(size) : ByteBuffer.allocateDirect(size);
  }

  /** Cuts the input anywhere, and gives each part by one of Cipher's forms. */
  private byte[] inParts(Cipher cipher, byte[] input) throws GeneralSecurityException {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    for (int at = 0; ; ) {
      boolean isLast = random.nextInt(4) == 0;
      int left = input.length - at;
      int size =
          isLast ? left : random.nextInt(1 + Math.min(left, random.nextBoolean() ? 40 : left));
      int room = cipher.getOutputSize(size);
      int form = random.nextInt(3);
      byte[] output;
      if (form == 0) {
        output = isLast ? cipher.doFinal(input, at, size) : cipher.update(input, at, size);
      } else if (form == 1) {
        // In one array, overlapping or not.
        byte[] both = new byte[Math.max(size, room) + 40];
        int from = 10 * random.nextInt(3);
        int to = 10 * random.nextInt(3);
        System.arraycopy(input, at, both, from, size);
        int count =
            isLast
                ? cipher.doFinal(both, from, size, both, to)
                : cipher.update(both, from, size, both, to);
        output = Arrays.copyOfRange(both, to, to + count);
      } else {
        ByteBuffer from = buffer(size).put(input, at, size);
        ByteBuffer to = buffer(isLast ? room : Math.min(room, size + 16));
        from.flip();
        output = new byte[isLast ? cipher.doFinal(from, to) : cipher.update(from, to)];
        assertEquals(0, from.remaining());
        to.flip();
        to.get(output);
      }
      if (output != null) {
        all.write(output, 0, output.length);
      }
      at += size;
      if (isLast) {
        return all.toByteArray();
      }
    }
  }

  @Test
  public void agreesWithBouncyCastle() throws GeneralSecurityException {
    for (String name : NAMES) {
      Cipher ours = Cipher.getInstance(name, OURS);
      for (int round = 0; round < 300; round++) {
        int size = random.nextInt(round % 100 == 0 ? 600_000 : 1 << random.nextInt(13));
        byte[] plaintext = bytes(name.matches("(?i).*(ECB|CBC)/No.*") ? size / 16 * 16 : size);
        byte[] aad = bytes(random.nextInt(50));
        AlgorithmParameterSpec spec = specFor(name);
        Cipher theirs = cipher(name, THEIRS, Cipher.ENCRYPT_MODE, spec);
        if (name.equals(GCM)) {
          theirs.updateAAD(aad);
        }
        byte[] ciphertext = theirs.doFinal(plaintext);
        for (boolean encrypts : new boolean[] {true, false}) {
          ours.init(encrypts ? Cipher.ENCRYPT_MODE : Cipher.DECRYPT_MODE, key, spec);
          // But for GCM's sealing, doFinal leaves it ready for another message.
          for (int again = name.equals(GCM) && encrypts ? 1 : 2; again > 0; again--) {
            if (name.equals(GCM)) {
              ours.updateAAD(aad, 0, aad.length / 2);
              ours.updateAAD(ByteBuffer.wrap(aad, aad.length / 2, aad.length - aad.length / 2));
            }
            assertArrayEquals(
                name + " " + round,
                encrypts ? ciphertext : plaintext,
                inParts(ours, encrypts ? plaintext : ciphertext));
          }
        }
      }
    }
  }

  private static String outcome(Cipher cipher, byte[] input) {
    try {
      return Arrays.toString(cipher.doFinal(input));
    } catch (GeneralSecurityException e) {
      return "refused";
    }
  }

  @Test
  public void takesThePaddingsThatBouncyCastleDoes() throws GeneralSecurityException {
    Cipher bare = cipher("SM4/ECB/NoPadding", THEIRS, Cipher.ENCRYPT_MODE, null);
    Cipher ours = cipher("SM4", OURS, Cipher.DECRYPT_MODE, null);
    for (int last = 0; last < 256; last++) {
      for (int same = 1; same <= 16; same++) {
        byte[] block = bytes(16);
        Arrays.fill(block, 16 - same, 16, (byte) last);
        byte[] sealed = bare.doFinal(block);
        assertEquals(
            outcome(cipher("SM4", THEIRS, Cipher.DECRYPT_MODE, null), sealed),
            outcome(ours, sealed));
      }
    }
    assertThrows(IllegalBlockSizeException.class, () -> ours.doFinal(new byte[17]));
  }

  @Test
  public void gcmReleasesNothingForgedAndRepeatsNoIv() throws GeneralSecurityException {
    GCMParameterSpec spec = new GCMParameterSpec(128, bytes(12));
    Cipher cipher = cipher(GCM, OURS, Cipher.ENCRYPT_MODE, spec);
    assertThrows(
        ShortBufferException.class, () -> cipher.doFinal(bytes(100), 0, 100, new byte[115]));
    byte[] sealed = cipher.doFinal(bytes(100));
    assertThrows(IllegalStateException.class, () -> cipher.doFinal(bytes(1)));
    assertThrows(
        InvalidAlgorithmParameterException.class,
        () -> cipher.init(Cipher.ENCRYPT_MODE, key, spec));
    cipher.init(Cipher.DECRYPT_MODE, key, spec);
    sealed[50] ^= 1;
    byte[] output = new byte[100];
    assertEquals(0, cipher.update(sealed, 0, 110, output));
    assertThrows(AEADBadTagException.class, () -> cipher.doFinal(sealed, 110, 6, output));
    assertArrayEquals(new byte[100], output);
    assertThrows(AEADBadTagException.class, () -> cipher.doFinal(new byte[15]));
    assertThrows(
        InvalidKeyException.class,
        () -> cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(bytes(32), "SM4")));
  }

  @Test
  public void picksAnIvThatBouncyCastleCanTake() throws GeneralSecurityException {
    for (String name : new String[] {GCM, "SM4/CBC/PKCS5Padding"}) {
      Cipher ours = cipher(name, OURS, Cipher.ENCRYPT_MODE, null);
      byte[] sealed = ours.doFinal(new byte[5]);
      for (Provider provider : new Provider[] {OURS, THEIRS}) {
        Cipher opener = Cipher.getInstance(name, provider);
        opener.init(Cipher.DECRYPT_MODE, key, ours.getParameters());
        assertArrayEquals(new byte[5], opener.doFinal(sealed));
      }
    }
    Cipher short15 =
        cipher("SM4/CTR/NoPadding", OURS, Cipher.ENCRYPT_MODE, new IvParameterSpec(bytes(15)));
    short15.update(new byte[4096]);
    assertThrows(IllegalStateException.class, () -> short15.update(new byte[1]));
  }

  private List<SM4> hutoolCiphers() {
    byte[] iv = new byte[16];
    return Arrays.asList(
        SmUtil.sm4(key.getEncoded()),
        new SM4(Mode.CBC, Padding.ZeroPadding, key.getEncoded(), iv),
        new SM4(Mode.CTR, Padding.PKCS5Padding, key.getEncoded(), iv),
        new SM4(Mode.CFB, Padding.NoPadding, key.getEncoded(), iv),
        new SM4(Mode.CTS, Padding.NoPadding, key.getEncoded(), iv));
  }

  @Test
  public void oneLineServesCipherAndHutool() throws GeneralSecurityException {
    String text = "a value of more than one block";
    List<String> before = new ArrayList<>();
    hutoolCiphers().forEach(sm4 -> before.add(sm4.encryptHex(text)));
    String digest = SmUtil.sm3(text);

    assertTrue(Sm4dProvider.install());
    assertEquals("sm4d", Cipher.getInstance(GCM).getProvider().getName());
    assertEquals("BC", Cipher.getInstance("SM4/OFB/NoPadding").getProvider().getName());
    List<SM4> after = hutoolCiphers();
    for (int i = 0; i < after.size(); i++) {
      assertEquals(before.get(i), after.get(i).encryptHex(text));
      assertEquals(text, after.get(i).decryptStr(before.get(i)));
      // Only ours refuses to wrap a key.
      Cipher inner = after.get(i).getCipher();
      String refusal = "";
      try {
        inner.init(Cipher.WRAP_MODE, key);
      } catch (InvalidKeyException e) {
        refusal = e.getMessage();
      }
      assertEquals(i < 3, refusal.startsWith("sm4d"));
    }
    assertEquals(digest, SmUtil.sm3(text));
    assertEquals(
        text,
        SecureUtil.aes(key.getEncoded())
            .decryptStr(SecureUtil.aes(key.getEncoded()).encrypt(text)));
    SM2 sm2 = SmUtil.sm2();
    assertTrue(sm2.verify(key.getEncoded(), sm2.sign(key.getEncoded())));
  }
}
