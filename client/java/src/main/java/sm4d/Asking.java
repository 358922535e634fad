package sm4d;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/** For one kind of derived key, remembers where the daemon preferred to do the work. */
final class Asking {
  // So a new grant takes this long to make a running client faster.
  private static final long PATIENCE = TimeUnit.SECONDS.toNanos(60);
  private static final int MOST_DECLINED = 10_000;

  private final CipherIn where;
  private final Map<Object, Long> declinedAt = new ConcurrentHashMap<>();

  Asking(CipherIn where) {
    this.where = where;
  }

  boolean isAutomatic() {
    return where == CipherIn.AUTO;
  }

  /** {@code key} is a key's name or id. */
  boolean isWorthwhile(Object key) {
    Long then = declinedAt.get(key);
    return where != CipherIn.DAEMON && (then == null || System.nanoTime() - then > PATIENCE);
  }

  void noteDeclined(Object key) {
    if (declinedAt.size() >= MOST_DECLINED) {
      declinedAt.clear();
    }
    declinedAt.put(key, System.nanoTime());
  }
}
