package sm4d;

import com.google.protobuf.ByteString;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import sm4d.v1.ClientKeys.GetRecordKeysRequest;
import sm4d.v1.ClientKeys.GetRecordKeysResponse;
import sm4d.v1.ClientKeys.NewRecordLeasesRequest;
import sm4d.v1.ClientKeys.NewRecordLeasesResponse;
import sm4d.v1.ClientKeys.RecordKey;

/**
 * Leased records: values that are sealed and opened in this process, under a salt's subkey.
 * Thread-safe. Null stands for a result that is left to the daemon, as are all refusals of size.
 */
final class Leases {
  private static final int LEASED = 5;
  private static final int HEAD_BYTES = 21;
  private static final int MAX_VALUE_BYTES = 1 << 20;
  private static final int MAX_CONTEXT_BYTES = 64 << 10;
  private static final int MOST_IN_A_CALL = 10_000;
  private static final int MOST_KEPT = 50_000;
  private static final long SWEEP_MILLISECONDS = 1000;
  private static final Timer SWEEPER = new Timer("sm4d-leases", true);

  private final Connection connection;
  private final Asking asking;
  // To seal, by a key's name; to open, by the head of the records.
  private final Map<Object, Handle> keys = new ConcurrentHashMap<>();
  private final AtomicBoolean isSweepDue = new AtomicBoolean();

  Leases(Connection connection, CipherIn where) {
    this.connection = connection;
    asking = new Asking(where);
  }

  void forget() {
    keys.forEach(this::drop);
  }

  byte[] seal(String name, byte[] value, byte[] context) {
    if (value.length > MAX_VALUE_BYTES || context.length > MAX_CONTEXT_BYTES) {
      return null;
    }
    byte[] record = sealHeld(name, value, context);
    if (record != null || !asking.isWorthwhile(name)) {
      return record;
    }
    long askedAt = System.nanoTime();
    NewRecordLeasesResponse reply =
        connection.call(
            NewRecordLeasesRequest.newBuilder()
                .addKeys(name)
                .setAutomatic(asking.isAutomatic())
                .build(),
            NewRecordLeasesResponse.getDefaultInstance());
    Batch.checkOnlyItem(reply.getStatuses());
    keep(name, name, reply.getKeys(0), askedAt);
    return sealHeld(name, value, context);
  }

  private byte[] sealHeld(String name, byte[] value, byte[] context) {
    Handle key = keys.get(name);
    if (key == null || !key.enter()) {
      return null;
    }
    try {
      byte[] record = new byte[value.length + Batch.RECORD_OVERHEAD];
      if (Native.sealRecord(key.address, value, value.length, context, context.length, record)) {
        return record;
      }
      drop(name, key);
      return null;
    } finally {
      key.exit();
    }
  }

  /** Needs no call if it gives a result. */
  byte[] openHeld(byte[] record, byte[] context) {
    Handle key = isLeased(record, context) ? keys.get(headOf(record)) : null;
    if (key == null || !key.enter()) {
      return null;
    }
    try {
      if (Native.hasExpired(key.address)) {
        drop(headOf(record), key);
        return null;
      }
      byte[] value = new byte[record.length - Batch.RECORD_OVERHEAD];
      if (Native.openRecord(key.address, record, record.length, context, context.length, value)) {
        return value;
      }
      throw new Sm4dException.InvalidArgument(
          "the record does not open: the context is wrong, or the record was changed");
    } finally {
      key.exit();
    }
  }

  /** Opens those of the batch's records that can be opened here. */
  void open(Batch batch) {
    Set<ByteString> lacking = new LinkedHashSet<>();
    int from = 0;
    for (int i = 0; i < batch.results.length; i++) {
      byte[] record = batch.inputs.get(i);
      if (record != null && isLeased(record, batch.besides.get(i))) {
        ByteString head = headOf(record);
        if (!keys.containsKey(head) && asking.isWorthwhile(keyIdOf(head))) {
          lacking.add(head);
        }
      }
      if (lacking.size() < MOST_IN_A_CALL && i + 1 < batch.results.length) {
        continue;
      }
      Map<ByteString, Sm4dException> refused = fetch(new ArrayList<>(lacking));
      lacking.clear();
      for (; from <= i; from++) {
        openItem(batch, from, refused);
      }
    }
  }

  private void openItem(Batch batch, int index, Map<ByteString, Sm4dException> refused) {
    byte[] record = batch.inputs.get(index);
    if (record == null || !isLeased(record, batch.besides.get(index))) {
      return;
    }
    try {
      if (refused.containsKey(headOf(record))) {
        throw refused.get(headOf(record));
      }
      batch.results[index] = openHeld(record, batch.besides.get(index));
    } catch (Sm4dException error) {
      batch.errors.put(index, error);
    }
  }

  private Map<ByteString, Sm4dException> fetch(List<ByteString> heads) {
    Map<ByteString, Sm4dException> refused = new ConcurrentHashMap<>();
    if (heads.isEmpty()) {
      return refused;
    }
    long askedAt = System.nanoTime();
    GetRecordKeysResponse reply =
        connection.call(
            GetRecordKeysRequest.newBuilder()
                .addAllHeads(heads)
                .setAutomatic(asking.isAutomatic())
                .build(),
            GetRecordKeysResponse.getDefaultInstance());
    Batch.errorsOf(reply.getStatuses()).forEach((i, error) -> refused.put(heads.get(i), error));
    for (int i = 0; i < heads.size(); i++) {
      if (!refused.containsKey(heads.get(i))) {
        keep(heads.get(i), keyIdOf(heads.get(i)), reply.getKeys(i), askedAt);
      }
    }
    return refused;
  }

  private void keep(Object name, Object label, RecordKey given, long askedAt) {
    if (given.getSubkey().size() != 16 || given.getHead().size() != HEAD_BYTES) {
      asking.noteDeclined(label);
      return;
    }
    if (keys.size() >= MOST_KEPT) {
      forget();
    }
    long lifetime =
        TimeUnit.MILLISECONDS.toNanos(1000L * given.getSeconds() - SWEEP_MILLISECONDS)
            - (System.nanoTime() - askedAt);
    byte[] subkey = given.getSubkey().toByteArray();
    long address =
        Native.newRecordKey(given.getHead().toByteArray(), subkey, lifetime, given.getMaxRecords());
    Arrays.fill(subkey, (byte) 0);
    Handle former = keys.put(name, new Handle(this, address));
    if (former != null) {
      former.close();
    }
    planSweep();
  }

  private void planSweep() {
    if (keys.isEmpty() || isSweepDue.getAndSet(true)) {
      return;
    }
    SWEEPER.schedule(
        new TimerTask() {
          @Override
          public void run() {
            keys.forEach(Leases.this::dropIfExpired);
            isSweepDue.set(false);
            planSweep();
          }
        },
        SWEEP_MILLISECONDS);
  }

  private void dropIfExpired(Object name, Handle key) {
    if (key.enter()) {
      if (Native.hasExpired(key.address)) {
        drop(name, key);
      }
      key.exit();
    }
  }

  private void drop(Object name, Handle key) {
    keys.remove(name, key);
    key.close();
  }

  private static boolean isLeased(byte[] record, byte[] context) {
    int size = record.length - Batch.RECORD_OVERHEAD;
    return size >= 0
        && size <= MAX_VALUE_BYTES
        && record[0] == LEASED
        && context.length <= MAX_CONTEXT_BYTES;
  }

  private static ByteString headOf(byte[] record) {
    return ByteString.copyFrom(record, 0, HEAD_BYTES);
  }

  private static ByteString keyIdOf(ByteString head) {
    return head.substring(1, 9);
  }
}
