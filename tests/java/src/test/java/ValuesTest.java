import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.stream.IntStream;
import org.bouncycastle.crypto.digests.SM3Digest;
import org.bouncycastle.crypto.engines.SM4Engine;
import org.bouncycastle.crypto.fpe.FPEFF1Engine;
import org.bouncycastle.crypto.macs.HMac;
import org.bouncycastle.crypto.params.FPEParameters;
import org.bouncycastle.crypto.params.KeyParameter;
import org.junit.After;
import org.junit.Test;
import sm4d.BatchException;
import sm4d.Client;
import sm4d.Ff1;
import sm4d.Hmac;
import sm4d.Sm4dException;
import sm4d.TextColumn;
import sm4d.v1.Keys.Purpose;

/** FF1 and HMAC-SM3 beside BouncyCastle, and searching. */
public class ValuesTest {
  private final Random random = new Random(3);
  private final Client client = Client.builder().build();
  private final String name = "k" + UUID.randomUUID();
  // The daemon takes the same bytes only once.
  private final byte[] key = name.substring(1, 17).getBytes(UTF_8);

  @After
  public void close() {
    client.close();
  }

  private static String text(int[] alphabet, int[] numerals) {
    return new String(Arrays.stream(numerals).map(i -> alphabet[i]).toArray(), 0, numerals.length);
  }

  private int[] byBouncyCastle(int radix, byte[] tweak, int[] numerals) {
    ByteBuffer buffer = ByteBuffer.allocate(numerals.length * (radix > 256 ? 2 : 1));
    for (int numeral : numerals) {
      buffer = radix > 256 ? buffer.putShort((short) numeral) : buffer.put((byte) numeral);
    }
    FPEFF1Engine engine = new FPEFF1Engine(new SM4Engine());
    engine.init(true, new FPEParameters(new KeyParameter(key), radix, tweak));
    ByteBuffer output = ByteBuffer.allocate(buffer.capacity());
    engine.processBlock(buffer.array(), 0, buffer.capacity(), output.array(), 0);
    return IntStream.range(0, numerals.length)
        .map(i -> radix > 256 ? output.getShort() & 0xffff : output.get() & 0xff)
        .toArray();
  }

  private static byte[] framed(String... parts) {
    ByteBuffer tweak = ByteBuffer.allocate(200);
    for (String part : parts) {
      tweak.putInt(part.getBytes(UTF_8).length).put(part.getBytes(UTF_8));
    }
    return Arrays.copyOf(tweak.array(), tweak.position());
  }

  @Test
  public void ff1AgreesWithBouncyCastle() {
    client.keys().importKey(name, Purpose.PURPOSE_FF1, key);
    int[][] alphabets = {
      "0123456789".codePoints().toArray(),
      "10".codePoints().toArray(),
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ".codePoints().toArray(),
      "京沪A7é\ud840\udc00z".codePoints().toArray(),
      IntStream.range(0x4e00, 0x9fa6).toArray()
    };
    for (int[] alphabet : alphabets) {
      for (boolean keeps : new boolean[] {false, true}) {
        String prefix = keeps ? "+中" : "";
        String suffix = keeps ? "X" : "";
        Ff1 ff1 =
            client
                .ff1(name)
                .withAlphabet(new String(alphabet, 0, alphabet.length))
                .withContext("表.id")
                .keeping(prefix.length(), suffix.length());
        byte[] tweak = keeps ? framed("表.id", prefix, suffix) : "表.id".getBytes(UTF_8);
        List<String> values = new ArrayList<>();
        List<String> expected = new ArrayList<>();
        int fewest = (int) Math.ceil(6 / Math.log10(alphabet.length));
        for (int size = fewest; size <= 253; size += size < 40 ? 1 : 19) {
          int[] numerals = random.ints(size, 0, alphabet.length).toArray();
          values.add(prefix + text(alphabet, numerals) + suffix);
          expected.add(
              prefix + text(alphabet, byBouncyCastle(alphabet.length, tweak, numerals)) + suffix);
        }
        assertEquals(expected, ff1.encryptBatch(values));
        assertEquals(values, ff1.decryptBatch(expected));
      }
    }
    BatchException some =
        assertThrows(
            BatchException.class,
            () -> client.ff1(name).encryptBatch(Arrays.asList("12345", null, "123456", "12345X")));
    assertEquals(Arrays.asList(0, 3), new ArrayList<>(some.errors().keySet()));
    assertEquals(client.ff1(name).searchTerms("123456").get(0), some.results().get(2));
  }

  @Test
  public void aBlindIndexIsFoundAfterRotation() {
    client.keys().importKey(name, Purpose.PURPOSE_HMAC_SM3, key);
    byte[] phone = "13800138000".getBytes(UTF_8);
    HMac theirs = new HMac(new SM3Digest());
    theirs.init(new KeyParameter(key));
    theirs.update(phone, 0, phone.length);
    byte[] mac = new byte[32];
    theirs.doFinal(mac, 0);

    Hmac index = client.hmac(name).withLength(16);
    assertArrayEquals(Arrays.copyOf(mac, 16), index.mac("13800138000"));
    assertTrue(client.hmac(name).verify(phone, mac));
    assertFalse(client.hmac(name).verify(mac, mac));
    assertEquals(
        Arrays.asList(false, true),
        client.hmac(name).verifyBatch(Arrays.asList(mac, phone), Arrays.asList(mac, mac)));
    client.keys().rotate(name, true);
    assertThrows(Sm4dException.FailedPrecondition.class, () -> index.mac(phone));
    assertArrayEquals(
        new byte[][] {index.withVersion(2).mac(phone), Arrays.copyOf(mac, 16)},
        index.searchTerms(phone).toArray());
  }

  @Test
  public void soIsADeterministicRecord() {
    client.keys().create(name, Purpose.PURPOSE_SIV);
    TextColumn column = client.column(name, "people.name");
    byte[] first = column.encrypt("张三");
    client.keys().rotate(name, false);
    assertArrayEquals(
        new byte[][] {column.encrypt("张三"), first}, column.searchTerms("张三").toArray());
    assertEquals("张三", column.decrypt(first));
    assertThrows(Sm4dException.FailedPrecondition.class, () -> client.ff1(name).encrypt("123456"));
    assertThrows(Sm4dException.InvalidArgument.class, () -> column.encrypt("\ud840"));
  }
}
