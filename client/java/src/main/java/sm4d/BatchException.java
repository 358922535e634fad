package sm4d;

import java.util.List;
import java.util.SortedMap;

/** Some items of a batch failed. The others were done, and their results are here. */
public final class BatchException extends Sm4dException {
  private static final long serialVersionUID = 1;

  private final transient List<?> results;
  private final transient SortedMap<Integer, Sm4dException> errors;

  BatchException(List<?> results, SortedMap<Integer, Sm4dException> errors) {
    super(
        errors.get(errors.firstKey()).code(),
        errors.size()
            + " of "
            + results.size()
            + " items failed; item "
            + errors.firstKey()
            + ": "
            + errors.get(errors.firstKey()).getMessage());
    this.results = results;
    this.errors = errors;
  }

  /** As the call would have returned them, with null for each item that failed. */
  @SuppressWarnings("unchecked")
  public <T> List<T> results() {
    return (List<T>) results;
  }

  /** By the items' indexes. */
  public SortedMap<Integer, Sm4dException> errors() {
    return errors;
  }
}
