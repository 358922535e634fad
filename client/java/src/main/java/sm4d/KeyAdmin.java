package sm4d;

import com.google.protobuf.ByteString;
import com.google.protobuf.Message;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import sm4d.v1.Keys;
import sm4d.v1.Keys.Key;
import sm4d.v1.Keys.Purpose;

/** Manages keys. Each call returns the key as it then is, and keys.proto describes it. */
public final class KeyAdmin {
  private final Connection connection;
  private final Leases leases;

  KeyAdmin(Connection connection, Leases leases) {
    this.connection = connection;
    this.leases = leases;
  }

  public Key get(String name) {
    return connection
        .call(
            Keys.GetKeyRequest.newBuilder().setName(name).build(),
            Keys.GetKeyResponse.getDefaultInstance())
        .getKey();
  }

  /** All of them, each with only its newest version. */
  public List<Key> list() {
    List<Key> keys = new ArrayList<>();
    Keys.ListKeysResponse page = Keys.ListKeysResponse.getDefaultInstance();
    do {
      page =
          connection.call(
              Keys.ListKeysRequest.newBuilder().setPageToken(page.getNextPageToken()).build(),
              page);
      keys.addAll(page.getKeysList());
    } while (!page.getNextPageToken().isEmpty());
    return keys;
  }

  public Key create(String name, Purpose purpose) {
    return change(
            Keys.CreateKeyRequest.newBuilder().setName(name).setPurpose(purpose),
            Keys.CreateKeyResponse.getDefaultInstance())
        .getKey();
  }

  /** For a further version, or to let an old mode encrypt, use {@link Client#call}. */
  public Key importKey(String name, Purpose purpose, byte[] material) {
    return change(
            Keys.ImportKeyRequest.newBuilder()
                .setName(name)
                .setPurpose(purpose)
                .setMaterial(ByteString.copyFrom(material)),
            Keys.ImportKeyResponse.getDefaultInstance())
        .getKey();
  }

  /** A key whose data names no version needs {@code callersNameVersion}. */
  public Key rotate(String name, boolean callersNameVersion) {
    return change(
            Keys.RotateKeyRequest.newBuilder()
                .setName(name)
                .setCallersNameVersion(callersNameVersion),
            Keys.RotateKeyResponse.getDefaultInstance())
        .getKey();
  }

  /** Zero stops the schedule. */
  public Key setRotationPeriod(String name, Duration period) {
    return change(
            Keys.SetRotationPeriodRequest.newBuilder()
                .setName(name)
                .setPeriod(
                    com.google.protobuf.Duration.newBuilder().setSeconds(period.getSeconds())),
            Keys.SetRotationPeriodResponse.getDefaultInstance())
        .getKey();
  }

  public Key disable(String name, int version) {
    return change(
            Keys.DisableKeyVersionRequest.newBuilder().setName(name).setVersion(version),
            Keys.DisableKeyVersionResponse.getDefaultInstance())
        .getKey();
  }

  public Key enable(String name, int version) {
    return change(
            Keys.EnableKeyVersionRequest.newBuilder().setName(name).setVersion(version),
            Keys.EnableKeyVersionResponse.getDefaultInstance())
        .getKey();
  }

  /** After the daemon's waiting period. */
  public Key destroy(String name, int version) {
    return change(
            Keys.DestroyKeyVersionRequest.newBuilder().setName(name).setVersion(version),
            Keys.DestroyKeyVersionResponse.getDefaultInstance())
        .getKey();
  }

  public Key cancelDestruction(String name, int version) {
    return change(
            Keys.CancelKeyVersionDestructionRequest.newBuilder().setName(name).setVersion(version),
            Keys.CancelKeyVersionDestructionResponse.getDefaultInstance())
        .getKey();
  }

  // This client's own changes hold at once for its leases.
  private <R extends Message> R change(Message.Builder request, R response) {
    try {
      return connection.call(request.build(), response, false);
    } finally {
      leases.forget();
    }
  }
}
