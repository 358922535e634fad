package sm4d;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A native object that holds a key. It is wiped and freed once it is closed, or its owner is
 * unreachable, and no thread is between {@link #enter} and {@link #exit}.
 */
final class Handle extends PhantomReference<Object> {
  private static final ReferenceQueue<Object> UNREACHABLE = new ReferenceQueue<>();
  private static final Set<Handle> OPEN = ConcurrentHashMap.newKeySet();

  static {
    Thread cleaner = new Thread(Handle::closeUnreachable, "sm4d-cleaner");
    cleaner.setDaemon(true);
    cleaner.start();
  }

  final long address;
  // Being open counts as one.
  private final AtomicInteger users = new AtomicInteger(1);

  Handle(Object owner, long address) {
    super(owner, UNREACHABLE);
    if (address == 0) {
      throw new OutOfMemoryError("no native memory for a key");
    }
    this.address = address;
    OPEN.add(this);
  }

  /** False if it has been freed. */
  boolean enter() {
    for (int count = users.get(); count > 0; count = users.get()) {
      if (users.compareAndSet(count, count + 1)) {
        return true;
      }
    }
    return false;
  }

  void exit() {
    if (users.decrementAndGet() == 0) {
      Native.free(address);
    }
  }

  void close() {
    if (OPEN.remove(this)) {
      exit();
    }
  }

  private static void closeUnreachable() {
    try {
      while (true) {
        ((Handle) UNREACHABLE.remove()).close();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
