package sm4d;

import io.grpc.Status;

/** A call failed. Its message names the cause, and holds no key or plaintext. */
public class Sm4dException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;

  Sm4dException(Status.Code code, String message) {
    super(message);
    this.code = code;
  }

  public Status.Code code() {
    return code;
  }

  static Sm4dException of(Status.Code code, String message) {
    switch (code) {
      case INVALID_ARGUMENT:
        return new InvalidArgument(message);
      case DATA_LOSS:
        return new DataLoss(message);
      case NOT_FOUND:
        return new NotFound(message);
      case ALREADY_EXISTS:
        return new AlreadyExists(message);
      case FAILED_PRECONDITION:
        return new FailedPrecondition(message);
      case UNAUTHENTICATED:
        return new Unauthenticated(message);
      case PERMISSION_DENIED:
        return new PermissionDenied(message);
      case RESOURCE_EXHAUSTED:
        return new TooLarge(message);
      case UNAVAILABLE:
        return new Unavailable(message);
      case DEADLINE_EXCEEDED:
        return new DeadlineExceeded(message);
      default:
        return new Sm4dException(code, message);
    }
  }

  /** A wrong context, tag or padding, a changed record, or a malformed request. */
  public static final class InvalidArgument extends Sm4dException {
    private static final long serialVersionUID = 1;

    InvalidArgument(String message) {
      super(Status.Code.INVALID_ARGUMENT, message);
    }
  }

  /** An object was truncated, extended or changed. */
  public static final class DataLoss extends Sm4dException {
    private static final long serialVersionUID = 1;

    DataLoss(String message) {
      super(Status.Code.DATA_LOSS, message);
    }
  }

  /** There is no such key or version. */
  public static final class NotFound extends Sm4dException {
    private static final long serialVersionUID = 1;

    NotFound(String message) {
      super(Status.Code.NOT_FOUND, message);
    }
  }

  /** The name is in use, or the key's bytes are already held. */
  public static final class AlreadyExists extends Sm4dException {
    private static final long serialVersionUID = 1;

    AlreadyExists(String message) {
      super(Status.Code.ALREADY_EXISTS, message);
    }
  }

  /** The key's purpose, or the state of its version, does not allow the call. */
  public static final class FailedPrecondition extends Sm4dException {
    private static final long serialVersionUID = 1;

    FailedPrecondition(String message) {
      super(Status.Code.FAILED_PRECONDITION, message);
    }
  }

  /** The token or certificate is missing, unknown, expired or revoked. */
  public static final class Unauthenticated extends Sm4dException {
    private static final long serialVersionUID = 1;

    Unauthenticated(String message) {
      super(Status.Code.UNAUTHENTICATED, message);
    }
  }

  /** The caller has no grant for this. */
  public static final class PermissionDenied extends Sm4dException {
    private static final long serialVersionUID = 1;

    PermissionDenied(String message) {
      super(Status.Code.PERMISSION_DENIED, message);
    }
  }

  /** The request is past a limit of size. */
  public static final class TooLarge extends Sm4dException {
    private static final long serialVersionUID = 1;

    TooLarge(String message) {
      super(Status.Code.RESOURCE_EXHAUSTED, message);
    }
  }

  /** The daemon, or the caller's share of it, is full for now. */
  public static final class Overloaded extends Sm4dException {
    private static final long serialVersionUID = 1;

    Overloaded(String message) {
      super(Status.Code.RESOURCE_EXHAUSTED, message);
    }
  }

  /** The daemon cannot be reached, or went away during the call. */
  public static final class Unavailable extends Sm4dException {
    private static final long serialVersionUID = 1;

    Unavailable(String message) {
      super(Status.Code.UNAVAILABLE, message);
    }
  }

  /** The call took longer than the client's timeout. */
  public static final class DeadlineExceeded extends Sm4dException {
    private static final long serialVersionUID = 1;

    DeadlineExceeded(String message) {
      super(Status.Code.DEADLINE_EXCEEDED, message);
    }
  }
}
