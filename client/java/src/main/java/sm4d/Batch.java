package sm4d;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import io.grpc.Status;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.Function;
import sm4d.v1.Records.Column;
import sm4d.v1.Records.ItemError;
import sm4d.v1.Records.ItemStatuses;

/** Any number of items, in calls that fit the daemon's limits. A null item has a null result. */
final class Batch {
  static final byte[] EMPTY = {};
  static final int RECORD_OVERHEAD = 49;

  private static final int MAX_ITEMS = 65_536;
  private static final long MAX_BYTES = 3 << 20;

  final List<byte[]> inputs;
  // Contexts, IVs or MACs.
  final List<byte[]> besides;
  final byte[][] results;
  final SortedMap<Integer, Sm4dException> errors = new TreeMap<>();

  /** There is one of {@code besides} for all the inputs, or one for each. */
  Batch(List<byte[]> inputs, List<byte[]> besides) {
    int count = inputs.size();
    if (besides.size() != 1 && besides.size() != count) {
      throw new IllegalArgumentException(
          "there are " + count + " items, and " + besides.size() + " contexts, IVs or MACs");
    }
    this.inputs = new ArrayList<>(inputs);
    this.besides =
        besides.size() == 1 ? Collections.nCopies(count, besides.get(0)) : new ArrayList<>(besides);
    results = new byte[count][];
  }

  static Batch ofOne(byte[] input, byte[] beside) {
    return new Batch(Collections.singletonList(input), Collections.singletonList(beside));
  }

  /** The items of one call, by their indexes. */
  final class Part {
    private final List<Integer> indexes = new ArrayList<>();

    Column inputs() {
      return columnOf(inputs);
    }

    Column besides() {
      return columnOf(besides);
    }

    void answer(Column outputs, ItemStatuses statuses) {
      if (outputs.getLengthsCount() != indexes.size()
          || statuses.getCodesCount() != indexes.size()) {
        throw new Sm4dException(Status.Code.INTERNAL, "the daemon answered too few or many items");
      }
      Map<Integer, Sm4dException> failed = errorsOf(statuses);
      int at = 0;
      for (int i = 0; i < indexes.size(); i++) {
        int end = at + outputs.getLengths(i);
        if (failed.containsKey(i)) {
          errors.put(indexes.get(i), failed.get(i));
        } else {
          results[indexes.get(i)] = outputs.getData().substring(at, end).toByteArray();
        }
        at = end;
      }
    }

    private Column columnOf(List<byte[]> all) {
      Column.Builder column = Column.newBuilder();
      byte[] data = new byte[indexes.stream().mapToInt(i -> all.get(i).length).sum()];
      int at = 0;
      for (int index : indexes) {
        byte[] item = all.get(index);
        System.arraycopy(item, 0, data, at, item.length);
        at += item.length;
        column.addLengths(item.length);
      }
      return column.setData(UnsafeByteOperations.unsafeWrap(data)).build();
    }
  }

  boolean isPending(int index) {
    return inputs.get(index) != null && results[index] == null && !errors.containsKey(index);
  }

  /**
   * Gives {@code call} the pending items. Each counts for its size, with {@code growth} added,
   * {@code times} over.
   */
  Batch send(int growth, int times, Consumer<Part> call) {
    Part part = new Part();
    long room = MAX_BYTES;
    for (int i = 0; i < results.length; i++) {
      if (!isPending(i)) {
        continue;
      }
      long weight = ((long) inputs.get(i).length + growth) * times + besides.get(i).length;
      if (weight > MAX_BYTES) {
        errors.put(i, new Sm4dException.TooLarge("the item is too large; encrypt it as an object"));
        continue;
      }
      if (weight > room || part.indexes.size() == MAX_ITEMS) {
        call.accept(part);
        part = new Part();
        room = MAX_BYTES;
      }
      part.indexes.add(i);
      room -= weight;
    }
    if (!part.indexes.isEmpty()) {
      call.accept(part);
    }
    return this;
  }

  <T> List<T> all(Function<byte[], T> convert) {
    List<T> converted = new ArrayList<>(results.length);
    for (byte[] result : results) {
      converted.add(result == null ? null : convert.apply(result));
    }
    if (!errors.isEmpty()) {
      throw new BatchException(converted, errors);
    }
    return converted;
  }

  List<byte[]> all() {
    return all(Function.identity());
  }

  byte[] only() {
    if (!errors.isEmpty()) {
      throw errors.get(0);
    }
    return results[0];
  }

  /** For the reply to a call with one item. */
  static void checkOnlyItem(ItemStatuses statuses) {
    for (Sm4dException error : errorsOf(statuses).values()) {
      throw error;
    }
  }

  static Map<Integer, Sm4dException> errorsOf(ItemStatuses statuses) {
    Map<Integer, String> messages = new HashMap<>();
    for (ItemError error : statuses.getErrorsList()) {
      messages.put(error.getIndex(), error.getMessage());
    }
    Map<Integer, Sm4dException> errors = new HashMap<>();
    for (int i = 0; i < statuses.getCodesCount(); i++) {
      if (statuses.getCodes(i) != 0) {
        String message = messages.getOrDefault(i, "the item failed; send it alone for the cause");
        errors.put(
            i, Sm4dException.of(Status.fromCodeValue(statuses.getCodes(i)).getCode(), message));
      }
    }
    return errors;
  }

  /** Null stays null. Unlike getBytes, it refuses half a surrogate pair, which would be lost. */
  static byte[] utf8(String text) {
    if (text == null) {
      return null;
    }
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    if (!text.equals(new String(bytes, StandardCharsets.UTF_8))) {
      throw new Sm4dException.InvalidArgument("the text has half of a surrogate pair");
    }
    return bytes;
  }

  static List<byte[]> utf8(List<String> texts) {
    List<byte[]> all = new ArrayList<>(texts.size());
    texts.forEach(text -> all.add(utf8(text)));
    return all;
  }

  static String text(byte[] utf8) {
    if (utf8 == null) {
      return null;
    }
    ByteString bytes = UnsafeByteOperations.unsafeWrap(utf8);
    if (!bytes.isValidUtf8()) {
      throw new Sm4dException.InvalidArgument("the value is not UTF-8; decrypt it as bytes");
    }
    return bytes.toStringUtf8();
  }
}
