package sm4d;

import com.google.protobuf.ByteString;
import java.util.Collections;
import java.util.List;
import sm4d.v1.Raw.DecryptRawBatchRequest;
import sm4d.v1.Raw.DecryptRawBatchResponse;
import sm4d.v1.Raw.Encoding;
import sm4d.v1.Raw.EncryptRawBatchRequest;
import sm4d.v1.Raw.EncryptRawBatchResponse;
import sm4d.v1.Raw.Padding;
import sm4d.v1.Raw.RawBatch;
import sm4d.v1.Raw.RawKey;
import sm4d.v1.Records.Column;

/**
 * One version of a key, in the standard mode that its purpose names, for messages of up to 1 MiB.
 * Immutable. Never use an IV twice under one key: with {@link #withIvPrefix} the daemon picks it.
 */
public final class RawCipher {
  private final Connection connection;
  private final RawBatch layout;
  private final byte[] aad;

  RawCipher(Connection connection, String key) {
    this(connection, RawBatch.newBuilder().addKeys(RawKey.newBuilder().setName(key)), Batch.EMPTY);
  }

  private RawCipher(Connection connection, RawBatch.Builder layout, byte[] aad) {
    this.connection = connection;
    this.layout = layout.build();
    this.aad = aad;
  }

  /** Needed once the key has several. */
  public RawCipher withVersion(int version) {
    return with(layout.toBuilder().setKeys(0, layout.getKeys(0).toBuilder().setVersion(version)));
  }

  public RawCipher withPadding(Padding padding) {
    return with(layout.toBuilder().setPadding(padding));
  }

  public RawCipher withEncoding(Encoding encoding) {
    return with(layout.toBuilder().setFormat(layout.getFormat().toBuilder().setEncoding(encoding)));
  }

  /** Each message starts with its IV, of so many bytes or, with zero, of the mode's usual. */
  public RawCipher withIvPrefix(int bytes) {
    return with(
        layout.toBuilder()
            .setFormat(layout.getFormat().toBuilder().setIvPrefix(true).setIvLength(bytes)));
  }

  public RawCipher withTagLength(int bytes) {
    return with(layout.toBuilder().setFormat(layout.getFormat().toBuilder().setTagLength(bytes)));
  }

  public RawCipher withAad(byte[] bytes) {
    return new RawCipher(connection, layout.toBuilder(), bytes.clone());
  }

  private RawCipher with(RawBatch.Builder changed) {
    return new RawCipher(connection, changed, aad);
  }

  /** For ECB, or with an IV in front. */
  public List<byte[]> encryptBatch(List<byte[]> messages) {
    return encryptBatch(messages, Collections.nCopies(messages.size(), Batch.EMPTY));
  }

  /** With an IV for each. */
  public List<byte[]> encryptBatch(List<byte[]> messages, List<byte[]> ivs) {
    if (ivs.size() != messages.size()) {
      throw new IllegalArgumentException("each message needs an IV of its own");
    }
    // Text is twice as long, and the daemon counts its IV too.
    int iv = ivs.stream().mapToInt(each -> each.length).max().orElse(0);
    int growth = 32 + iv + layout.getFormat().getIvLength() + aad.length;
    return new Batch(messages, ivs)
        .send(
            growth,
            2,
            part -> {
              EncryptRawBatchResponse reply =
                  connection.call(
                      EncryptRawBatchRequest.newBuilder().setBatch(batchOf(part)).build(),
                      EncryptRawBatchResponse.getDefaultInstance());
              part.answer(reply.getOutputs(), reply.getStatuses());
            })
        .all();
  }

  public List<byte[]> decryptBatch(List<byte[]> messages) {
    return decryptBatch(messages, Collections.singletonList(Batch.EMPTY));
  }

  /** With one IV for all, or one for each. */
  public List<byte[]> decryptBatch(List<byte[]> messages, List<byte[]> ivs) {
    return new Batch(messages, ivs)
        .send(
            32 + layout.getFormat().getIvLength() + aad.length,
            1,
            part -> {
              DecryptRawBatchResponse reply =
                  connection.call(
                      DecryptRawBatchRequest.newBuilder().setBatch(batchOf(part)).build(),
                      DecryptRawBatchResponse.getDefaultInstance());
              part.answer(reply.getOutputs(), reply.getStatuses());
            })
        .all();
  }

  private RawBatch.Builder batchOf(Batch.Part part) {
    return layout.toBuilder()
        .setInputs(part.inputs())
        .setIvs(part.besides())
        .setAads(Column.newBuilder().setData(ByteString.copyFrom(aad)).addLengths(aad.length));
  }
}
