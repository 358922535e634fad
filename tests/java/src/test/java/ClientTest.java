import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Collections.singletonList;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.stream.IntStream;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.runner.RunWith;
import org.junit.runners.Parameterized;
import sm4d.BatchException;
import sm4d.CipherIn;
import sm4d.Client;
import sm4d.EncryptingOutputStream;
import sm4d.Sm4dException;
import sm4d.v1.Keys.Purpose;

/** Records, objects and keys, with the cipher in each place. */
@RunWith(Parameterized.class)
public class ClientTest {
  private static final byte[] ROW = "row 7".getBytes(UTF_8);

  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  @Parameterized.Parameter public CipherIn where;
  private final Random random = new Random(2);
  private final String key = "k" + UUID.randomUUID();
  private Client client;

  @Parameterized.Parameters(name = "{0}")
  public static Object[] places() {
    return new Object[] {CipherIn.CLIENT, CipherIn.DAEMON};
  }

  @Before
  public void connect() {
    client = Client.builder().cipherIn(where).build();
    client.keys().create(key, Purpose.PURPOSE_AEAD);
  }

  @After
  public void close() {
    client.close();
  }

  private byte[] bytes(int size) {
    byte[] bytes = new byte[size];
    random.nextBytes(bytes);
    return bytes;
  }

  private byte[] seal(byte[] plaintext) throws IOException {
    ByteArrayOutputStream object = new ByteArrayOutputStream();
    try (EncryptingOutputStream stream = client.encrypting(key, object, ROW)) {
      for (int at = 0; at < plaintext.length; ) {
        int size = Math.min(plaintext.length - at, random.nextInt(1 << random.nextInt(21)));
        stream.write(plaintext, at, size);
        at += size;
      }
      stream.finish();
    }
    return object.toByteArray();
  }

  private byte[] open(byte[] object) throws IOException {
    ByteArrayOutputStream plaintext = new ByteArrayOutputStream();
    try (InputStream stream = client.decrypting(new ByteArrayInputStream(object), ROW)) {
      byte[] buffer = new byte[1 + random.nextInt(70_000)];
      for (int size = stream.read(buffer); size >= 0; size = stream.read(buffer)) {
        plaintext.write(buffer, 0, size);
      }
    }
    return plaintext.toByteArray();
  }

  @Test
  public void records() {
    byte[] record = client.encrypt(key, ROW, ROW);
    assertEquals(where == CipherIn.CLIENT ? 5 : 1, record[0]);
    assertArrayEquals(ROW, client.decrypt(record, ROW));
    assertThrows(Sm4dException.InvalidArgument.class, () -> client.decrypt(record, new byte[0]));
    assertThrows(Sm4dException.NotFound.class, () -> client.encrypt("none", ROW, ROW));
    assertThrows(
        Sm4dException.TooLarge.class, () -> client.encrypt(key, new byte[(1 << 20) + 1], ROW));
    assertNull(client.decrypt(client.encrypt(key, null, ROW), ROW));

    assertEquals(2, client.keys().rotate(key, false).getEncryptingVersion());
    byte[] moved = client.rewrapBatch("", singletonList(record), singletonList(ROW)).get(0);
    client.keys().disable(key, 1);
    assertThrows(Sm4dException.FailedPrecondition.class, () -> client.decrypt(record, ROW));
    assertArrayEquals(ROW, client.decrypt(moved, ROW));
    assertThrows(
        Sm4dException.AlreadyExists.class, () -> client.keys().create(key, Purpose.PURPOSE_AEAD));
    assertTrue(client.keys().list().stream().anyMatch(each -> each.getName().equals(key)));
  }

  @Test
  public void aBatchOfAnySizeFailsByItem() {
    List<byte[]> values = new ArrayList<>();
    for (int i = 0; i < 70_000; i++) {
      values.add(i == 5 ? null : bytes(i % 20_000 == 0 ? 1 << 20 : i % 30));
    }
    List<byte[]> records = client.encryptBatch(key, values, singletonList(ROW));
    records.get(69_000)[40] ^= 1;
    records.set(3, ROW);
    BatchException some =
        assertThrows(BatchException.class, () -> client.decryptBatch(records, singletonList(ROW)));
    assertEquals(Arrays.asList(3, 69_000), new ArrayList<>(some.errors().keySet()));
    values.set(3, null);
    values.set(69_000, null);
    assertArrayEquals(values.toArray(), some.results().toArray());
  }

  @Test
  public void threadsShareIt() {
    IntStream.range(0, 400)
        .parallel()
        .forEach(
            i -> {
              if (i % 100 == 50) {
                client.keys().rotate(key, false);
              }
              byte[] value = Integer.toString(i).getBytes(UTF_8);
              assertArrayEquals(value, client.decrypt(client.encrypt(key, value, ROW), ROW));
            });
  }

  @Test
  public void objectsOfEverySize() throws IOException {
    for (int size : new int[] {0, 1, 16383, 16384, 16385, 3 * 16384, 31 * 16384, 40 << 20}) {
      byte[] plaintext = bytes(size);
      assertArrayEquals(plaintext, open(seal(plaintext)));
    }
  }

  @Test
  public void aDamagedObjectNeverJustEnds() throws IOException {
    byte[] object = seal(bytes(3 * 16384));
    for (int size :
        new int[] {126, 126 + 16400, object.length - 16, object.length - 1, object.length + 16}) {
      IOException failure =
          assertThrows(IOException.class, () -> open(Arrays.copyOf(object, size)));
      assertTrue(failure.getCause() instanceof Sm4dException.DataLoss);
    }
    assertThrows(Sm4dException.class, () -> open(Arrays.copyOf(object, 50)));
    assertThrows(
        Sm4dException.InvalidArgument.class,
        () -> client.decrypting(new ByteArrayInputStream(object), new byte[1]));
    object[200] ^= 1;
    InputStream stream = client.decrypting(new ByteArrayInputStream(object), ROW);
    assertThrows(IOException.class, stream::read);
    assertThrows(IOException.class, stream::read);
  }

  @Test
  public void aStreamThatIsNotFinishedIsNotWhole() throws IOException {
    ByteArrayOutputStream object = new ByteArrayOutputStream();
    EncryptingOutputStream stream = client.encrypting(key, object, ROW);
    stream.write(bytes(100_000));
    assertThrows(IOException.class, stream::close);
    assertThrows(Exception.class, () -> open(object.toByteArray()));
    assertThrows(
        Exception.class,
        () -> client.encryptObject("none", new ByteArrayInputStream(bytes(9 << 20)), object, ROW));
  }

  @Test
  public void ranges() throws IOException {
    for (int size : new int[] {0, 16384, 700_000}) {
      byte[] plaintext = bytes(size);
      Path file = Files.write(folder.newFile().toPath(), seal(plaintext));
      try (SeekableByteChannel object = client.openObject(Files.newByteChannel(file), ROW)) {
        for (int round = 0; round < 40; round++) {
          int from = random.nextInt(size + 1);
          ByteBuffer part = ByteBuffer.allocate(random.nextInt(1 << random.nextInt(20)));
          object.position(from);
          boolean goesOn = true;
          while (goesOn) {
            goesOn = object.read(part) > 0;
          }
          assertArrayEquals(
              Arrays.copyOfRange(plaintext, from, Math.min(size, from + part.limit())),
              Arrays.copyOf(part.array(), part.position()));
        }
        assertEquals(size, object.size());
      }
      byte[] whole = Files.readAllBytes(file);
      Files.write(file, Arrays.copyOf(whole, whole.length - 1));
      try (SeekableByteChannel cut = client.openObject(Files.newByteChannel(file), ROW)) {
        assertThrows(IOException.class, cut::size);
      }
    }
  }
}
