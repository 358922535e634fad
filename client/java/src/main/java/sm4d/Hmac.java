package sm4d;

import com.google.protobuf.ByteString;
import java.util.Collections;
import java.util.List;
import sm4d.v1.Keys.Purpose;
import sm4d.v1.Records.Column;
import sm4d.v1.Values.MacValuesRequest;
import sm4d.v1.Values.MacValuesResponse;
import sm4d.v1.Values.ValueKey;
import sm4d.v1.Values.VerifyMacsRequest;
import sm4d.v1.Values.VerifyMacsResponse;

/** MACs and blind indexes, with HMAC-SM3. Immutable. Text stands for its UTF-8 bytes. */
public final class Hmac {
  private final Connection connection;
  private final ValueKey key;

  Hmac(Connection connection, String key) {
    this(connection, ValueKey.newBuilder().setName(key));
  }

  private Hmac(Connection connection, ValueKey.Builder key) {
    this.connection = connection;
    this.key = key.build();
  }

  /** Needed once the key has several. */
  public Hmac withVersion(int version) {
    return new Hmac(connection, key.toBuilder().setVersion(version));
  }

  /** How many of the 32 bytes to keep. */
  public Hmac withLength(int bytes) {
    return new Hmac(connection, key.toBuilder().setMacLength(bytes));
  }

  public byte[] mac(String value) {
    return mac(Batch.utf8(value));
  }

  public byte[] mac(byte[] value) {
    return mac(Batch.ofOne(value, Batch.EMPTY)).only();
  }

  private Batch mac(Batch batch) {
    return batch.send(
        Batch.RECORD_OVERHEAD,
        1,
        part -> {
          MacValuesResponse reply =
              connection.call(
                  MacValuesRequest.newBuilder().setKey(key).setValues(part.inputs()).build(),
                  MacValuesResponse.getDefaultInstance());
          part.answer(reply.getOutputs(), reply.getStatuses());
        });
  }

  public List<byte[]> macBatch(List<byte[]> values) {
    return mac(new Batch(values, Collections.singletonList(Batch.EMPTY))).all();
  }

  /** The daemon compares them in constant time. */
  public boolean verify(byte[] value, byte[] mac) {
    return value != null && mac != null && verify(Batch.ofOne(value, mac)).only().length == 1;
  }

  /** A match is one byte, and a mismatch none. */
  private Batch verify(Batch batch) {
    return batch.send(
        Batch.RECORD_OVERHEAD,
        1,
        part -> {
          VerifyMacsResponse reply =
              connection.call(
                  VerifyMacsRequest.newBuilder()
                      .setKey(key)
                      .setValues(part.inputs())
                      .setMacs(part.besides())
                      .build(),
                  VerifyMacsResponse.getDefaultInstance());
          Column.Builder matches =
              Column.newBuilder().setData(ByteString.copyFrom(new byte[reply.getMatchesCount()]));
          reply.getMatchesList().forEach(match -> matches.addLengths(match ? 1 : 0));
          part.answer(matches.build(), reply.getStatuses());
        });
  }

  public List<Boolean> verifyBatch(List<byte[]> values, List<byte[]> macs) {
    return verify(new Batch(values, macs)).all(match -> match.length == 1);
  }

  /** The value's MAC under each enabled version, the newest first. */
  public List<byte[]> searchTerms(String value) {
    return searchTerms(Batch.utf8(value));
  }

  public List<byte[]> searchTerms(byte[] value) {
    return TextColumn.search(connection, key, Purpose.PURPOSE_HMAC_SM3, value, Batch.EMPTY);
  }
}
