package sm4d;

import com.google.protobuf.ByteString;
import com.google.protobuf.Message;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.channels.Channels;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import sm4d.v1.ClientKeys.NewObject;
import sm4d.v1.ClientKeys.NewObjectKeysRequest;
import sm4d.v1.ClientKeys.NewObjectKeysResponse;
import sm4d.v1.ClientKeys.ObjectKey;
import sm4d.v1.Records.DecryptRecordsRequest;
import sm4d.v1.Records.DecryptRecordsResponse;
import sm4d.v1.Records.EncryptRecordsRequest;
import sm4d.v1.Records.EncryptRecordsResponse;
import sm4d.v1.Records.RewrapRecordsRequest;
import sm4d.v1.Records.RewrapRecordsResponse;

/**
 * A connection to a daemon, made on first use. Threads may share it.
 *
 * <p>A context is authenticated but not stored, so decrypting needs the same one. A null value
 * gives null. A batch takes any number of items, with one context for all or one for each, and
 * throws {@link BatchException} if some fail. Every other failure is an {@link Sm4dException} too,
 * which a stream gives as the cause of its IOException.
 */
public final class Client implements AutoCloseable {
  private final Connection connection;
  private final Leases leases;
  private final Asking objectKeys;

  /** What is not set comes from the variables that sm4ctl reads, such as SM4D_SERVER. */
  public static final class Builder {
    String address = variable("SM4D_SERVER", defaultSocket());
    String token;
    Path tokenFile = pathIn("SM4D_TOKEN_FILE");
    Path caFile = pathIn("SM4D_CA_FILE");
    Path certFile = pathIn("SM4D_CERT_FILE");
    Path certKeyFile = pathIn("SM4D_CERT_KEY_FILE");
    Duration timeout;
    Duration retryFor = Duration.ofSeconds(5);
    private String cipherIn = variable("SM4D_CIPHER_IN", "auto");

    private Builder() {}

    /** unix:PATH, a path, or HOST:PORT, which always means TLS. */
    public Builder address(String value) {
      address = value;
      return this;
    }

    public Builder token(String value) {
      token = value;
      return this;
    }

    /** It is read again whenever it changes. */
    public Builder tokenFile(Path file) {
      tokenFile = file;
      return this;
    }

    public Builder caFile(Path file) {
      caFile = file;
      return this;
    }

    /** In PEM, and the key in PKCS#8 with no password. */
    public Builder certificate(Path file, Path keyFile) {
      certFile = file;
      certKeyFile = keyFile;
      return this;
    }

    /** For each request, but not for the daemon's encrypting of an object. */
    public Builder timeout(Duration value) {
      timeout = value;
      return this;
    }

    /** For how long a request that can safely be repeated is. */
    public Builder retryFor(Duration value) {
      retryFor = value;
      return this;
    }

    public Builder cipherIn(CipherIn value) {
      cipherIn = value.name();
      return this;
    }

    /** Reads the files now. */
    public Client build() {
      if (!cipherIn.matches("(?i)auto|client|daemon")) {
        throw new IllegalArgumentException("SM4D_CIPHER_IN must be auto, client or daemon");
      }
      CipherIn where = CipherIn.valueOf(cipherIn.toUpperCase(Locale.ROOT));
      if (where != CipherIn.DAEMON && Native.FAILURE != null) {
        if (where == CipherIn.CLIENT) {
          throw new IllegalStateException("the cipher cannot run here: " + Native.FAILURE);
        }
        where = CipherIn.DAEMON;
      }
      try {
        return new Client(new Connection(this), where);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    private static String variable(String name, String otherwise) {
      String value = System.getenv(name);
      return value == null || value.isEmpty() ? otherwise : value;
    }

    private static Path pathIn(String name) {
      String value = variable(name, null);
      return value == null ? null : Paths.get(value);
    }

    private static String defaultSocket() {
      String home = variable("HOME", System.getProperty("user.home"));
      return "unix:" + variable("XDG_STATE_HOME", home + "/.local/state") + "/sm4d/sm4d.sock";
    }
  }

  private Client(Connection connection, CipherIn where) {
    this.connection = connection;
    leases = new Leases(connection, where);
    objectKeys = new Asking(where);
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Cancels the calls that are in progress. */
  @Override
  public void close() {
    connection.close();
    leases.forget();
  }

  public KeyAdmin keys() {
    return new KeyAdmin(connection, leases);
  }

  /** Text in a database column, under an aead or a siv key. */
  public TextColumn column(String key, String context) {
    return new TextColumn(this, connection, key, Batch.utf8(context));
  }

  public Hmac hmac(String key) {
    return new Hmac(connection, key);
  }

  public Ff1 ff1(String key) {
    return new Ff1(connection, key);
  }

  public RawCipher raw(String key) {
    return new RawCipher(connection, key);
  }

  /** Seals up to 1 MiB as a record, which under a siv key is deterministic. */
  public byte[] encrypt(String key, byte[] value, byte[] context) {
    byte[] record = value == null ? null : leases.seal(key, value, context);
    return record != null ? record : encryptInDaemon(key, Batch.ofOne(value, context)).only();
  }

  public byte[] decrypt(byte[] record, byte[] context) {
    byte[] value = record == null ? null : leases.openHeld(record, context);
    return value != null ? value : decrypt(Batch.ofOne(record, context)).only();
  }

  public List<byte[]> encryptBatch(String key, List<byte[]> values, List<byte[]> contexts) {
    Batch batch = new Batch(values, contexts);
    for (int i = 0; i < batch.results.length; i++) {
      if (batch.isPending(i)) {
        batch.results[i] = leases.seal(key, batch.inputs.get(i), batch.besides.get(i));
      }
    }
    return encryptInDaemon(key, batch).all();
  }

  public List<byte[]> decryptBatch(List<byte[]> records, List<byte[]> contexts) {
    return decrypt(new Batch(records, contexts)).all();
  }

  /** Moves records to the newest version of {@code key} or, if that is empty, of their own. */
  public List<byte[]> rewrapBatch(String key, List<byte[]> records, List<byte[]> contexts) {
    return new Batch(records, contexts)
        .send(
            0,
            1,
            part -> {
              RewrapRecordsResponse reply =
                  connection.call(
                      RewrapRecordsRequest.newBuilder()
                          .addKeys(key)
                          .setRecords(part.inputs())
                          .setContexts(part.besides())
                          .build(),
                      RewrapRecordsResponse.getDefaultInstance());
              part.answer(reply.getRecords(), reply.getStatuses());
            })
        .all();
  }

  private Batch encryptInDaemon(String key, Batch batch) {
    return batch.send(
        Batch.RECORD_OVERHEAD,
        1,
        part -> {
          EncryptRecordsResponse reply =
              connection.call(
                  EncryptRecordsRequest.newBuilder()
                      .addKeys(key)
                      .setPlaintexts(part.inputs())
                      .setContexts(part.besides())
                      .build(),
                  EncryptRecordsResponse.getDefaultInstance());
          part.answer(reply.getRecords(), reply.getStatuses());
        });
  }

  private Batch decrypt(Batch batch) {
    leases.open(batch);
    return batch.send(
        0,
        1,
        part -> {
          DecryptRecordsResponse reply =
              connection.call(
                  DecryptRecordsRequest.newBuilder()
                      .setRecords(part.inputs())
                      .setContexts(part.besides())
                      .build(),
                  DecryptRecordsResponse.getDefaultInstance());
          part.answer(reply.getPlaintexts(), reply.getStatuses());
        });
  }

  /** Encrypts all of {@code source}, and closes neither stream. */
  public void encryptObject(String key, InputStream source, OutputStream target, byte[] context)
      throws IOException {
    EncryptingOutputStream object = encrypting(key, target, context);
    byte[] buffer = new byte[16 * Chunks.PLAIN];
    try {
      for (int size = buffer.length; size == buffer.length; ) {
        size = DecryptingInputStream.fill(source, buffer);
        object.write(buffer, 0, size);
      }
      object.finish();
    } finally {
      Arrays.fill(buffer, (byte) 0);
      object.release();
    }
  }

  /** Write plaintext to it, and {@code target} gets the object. */
  public EncryptingOutputStream encrypting(String key, OutputStream target, byte[] context)
      throws IOException {
    if (objectKeys.isWorthwhile(key)) {
      NewObjectKeysResponse reply =
          connection.call(
              NewObjectKeysRequest.newBuilder()
                  .addObjects(
                      NewObject.newBuilder().setKey(key).setContext(ByteString.copyFrom(context)))
                  .setAutomatic(objectKeys.isAutomatic())
                  .build(),
              NewObjectKeysResponse.getDefaultInstance());
      Batch.checkOnlyItem(reply.getStatuses());
      ObjectKey given = reply.getKeys(0);
      if (!given.getChunkKey().isEmpty()) {
        given.getHeader().writeTo(target);
        return new EncryptingOutputStream(
            target, EncryptingOutputStream.inProcess(new Chunks(given), target));
      }
      objectKeys.noteDeclined(key);
    }
    return new EncryptingOutputStream(target, new DaemonSealer(connection, key, context, target));
  }

  /** The plaintext of the object in {@code source}. A cut object throws, and never just ends. */
  public InputStream decrypting(InputStream source, byte[] context) throws IOException {
    return new DecryptingInputStream(source, chunksOf(source, context));
  }

  /** A seekable view of the plaintext, which takes from {@code source} only what it needs. */
  public SeekableByteChannel openObject(SeekableByteChannel source, byte[] context)
      throws IOException {
    return new ObjectChannel(
        source, chunksOf(Channels.newInputStream(source.position(0)), context));
  }

  private Chunks chunksOf(InputStream source, byte[] context) throws IOException {
    byte[] header = new byte[Chunks.HEADER_BYTES];
    int size = DecryptingInputStream.fill(source, header);
    return Chunks.toOpen(connection, objectKeys, Arrays.copyOf(header, size), context);
  }

  /**
   * Makes any call that is not a stream, with the messages in {@code sm4d.v1}.
   *
   * @param response any message of the response's type, such as its default instance
   */
  public <R extends Message> R call(Message request, R response, boolean isRepeatable) {
    return connection.call(request, response, isRepeatable);
  }
}
