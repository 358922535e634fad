package sm4d;

import com.google.protobuf.ByteString;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import sm4d.v1.Keys.Purpose;
import sm4d.v1.Values.GetSearchTermsRequest;
import sm4d.v1.Values.GetSearchTermsResponse;
import sm4d.v1.Values.ValueKey;

/** Text as records, under one key and context. Null stays null. */
public final class TextColumn {
  private final Client client;
  private final Connection connection;
  private final String key;
  private final byte[] context;

  TextColumn(Client client, Connection connection, String key, byte[] context) {
    this.client = client;
    this.connection = connection;
    this.key = key;
    this.context = context;
  }

  public byte[] encrypt(String value) {
    return client.encrypt(key, Batch.utf8(value), context);
  }

  public String decrypt(byte[] record) {
    return Batch.text(client.decrypt(record, context));
  }

  /** For a siv key: the value's record under each enabled version, the newest first. */
  public List<byte[]> searchTerms(String value) {
    return search(
        connection,
        ValueKey.newBuilder().setName(key).build(),
        Purpose.PURPOSE_SIV,
        Batch.utf8(value),
        context);
  }

  static List<byte[]> search(
      Connection connection, ValueKey key, Purpose purpose, byte[] value, byte[] context) {
    if (value == null) {
      // As in SQL, null equals nothing.
      return Collections.emptyList();
    }
    GetSearchTermsResponse reply =
        connection.call(
            GetSearchTermsRequest.newBuilder()
                .setKey(key.toBuilder().clearVersion())
                .setValue(ByteString.copyFrom(value))
                .setContext(ByteString.copyFrom(context))
                .build(),
            GetSearchTermsResponse.getDefaultInstance());
    checkPurpose(key, reply.getPurpose(), purpose);
    return reply.getTermsList().stream().map(ByteString::toByteArray).collect(Collectors.toList());
  }

  static void checkPurpose(ValueKey key, Purpose found, Purpose wanted) {
    if (found != wanted) {
      throw new Sm4dException.FailedPrecondition(
          "key " + key.getName() + " has " + found + ", and this call needs " + wanted);
    }
  }
}
