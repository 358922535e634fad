package sm4d;

import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import sm4d.v1.Keys.Purpose;
import sm4d.v1.Values.DecryptValuesRequest;
import sm4d.v1.Values.DecryptValuesResponse;
import sm4d.v1.Values.EncryptValuesRequest;
import sm4d.v1.Values.EncryptValuesResponse;
import sm4d.v1.Values.ValueKey;

/**
 * Encrypts text to text of the same length and alphabet. Immutable. A wrong version, context or
 * format goes unnoticed, and decrypts to another value.
 */
public final class Ff1 {
  private final Connection connection;
  private final ValueKey key;
  private final byte[] context;

  Ff1(Connection connection, String key) {
    this(connection, ValueKey.newBuilder().setName(key), Batch.EMPTY);
  }

  private Ff1(Connection connection, ValueKey.Builder key, byte[] context) {
    this.connection = connection;
    this.key = key.build();
    this.context = context;
  }

  /** Needed once the key has several. */
  public Ff1 withVersion(int version) {
    return new Ff1(connection, key.toBuilder().setVersion(version), context);
  }

  /** By default, the decimal digits. */
  public Ff1 withAlphabet(String characters) {
    return new Ff1(connection, key.toBuilder().setAlphabet(characters), context);
  }

  /** How many characters stay in the clear, at each end. They may be any. */
  public Ff1 keeping(int prefix, int suffix) {
    return new Ff1(
        connection, key.toBuilder().setKeepPrefix(prefix).setKeepSuffix(suffix), context);
  }

  public Ff1 withContext(String text) {
    return new Ff1(connection, key.toBuilder(), Batch.utf8(text));
  }

  public String encrypt(String value) {
    return Batch.text(run(Collections.singletonList(value), true).only());
  }

  public String decrypt(String value) {
    return Batch.text(run(Collections.singletonList(value), false).only());
  }

  public List<String> encryptBatch(List<String> values) {
    return run(values, true).all(Batch::text);
  }

  public List<String> decryptBatch(List<String> values) {
    return run(values, false).all(Batch::text);
  }

  /** What the value encrypts to under each enabled version, the newest first. */
  public List<String> searchTerms(String value) {
    return TextColumn.search(connection, key, Purpose.PURPOSE_FF1, Batch.utf8(value), context)
        .stream()
        .map(Batch::text)
        .collect(Collectors.toList());
  }

  private Batch run(List<String> values, boolean encrypts) {
    return new Batch(Batch.utf8(values), Collections.singletonList(context))
        .send(
            Batch.RECORD_OVERHEAD,
            1 + key.getAlphabetBytes().size() / 256,
            encrypts ? this::encryptPart : this::decryptPart);
  }

  private void encryptPart(Batch.Part part) {
    EncryptValuesResponse reply =
        connection.call(
            EncryptValuesRequest.newBuilder()
                .setKey(key)
                .setValues(part.inputs())
                .setContexts(part.besides())
                .build(),
            EncryptValuesResponse.getDefaultInstance());
    TextColumn.checkPurpose(key, reply.getPurpose(), Purpose.PURPOSE_FF1);
    part.answer(reply.getOutputs(), reply.getStatuses());
  }

  private void decryptPart(Batch.Part part) {
    DecryptValuesResponse reply =
        connection.call(
            DecryptValuesRequest.newBuilder()
                .setKey(key)
                .setValues(part.inputs())
                .setContexts(part.besides())
                .build(),
            DecryptValuesResponse.getDefaultInstance());
    TextColumn.checkPurpose(key, reply.getPurpose(), Purpose.PURPOSE_FF1);
    part.answer(reply.getOutputs(), reply.getStatuses());
  }
}
