package sm4d;

import com.google.protobuf.ByteString;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import sm4d.v1.Objects.EncryptObjectRequest;
import sm4d.v1.Objects.EncryptObjectResponse;

/**
 * One EncryptObject call. The daemon takes no input while its output waits, so the writer's thread
 * takes that whenever it cannot send.
 */
final class DaemonSealer extends ClientCall.Listener<EncryptObjectResponse>
    implements EncryptingOutputStream.Sealer {
  private static final Object READY = new Object();

  private final Connection connection;
  private final OutputStream target;
  private final ClientCall<EncryptObjectRequest, EncryptObjectResponse> call;
  // Output, READY, and last the Status or the exception.
  private final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

  DaemonSealer(Connection connection, String key, byte[] context, OutputStream target) {
    this.connection = connection;
    this.target = target;
    EncryptObjectRequest first =
        EncryptObjectRequest.newBuilder()
            .setKey(key)
            .setContext(ByteString.copyFrom(context))
            .build();
    call =
        connection.newCall(first, EncryptObjectResponse.getDefaultInstance(), CallOptions.DEFAULT);
    call.start(this, new Metadata());
    call.request(2);
    call.sendMessage(first);
  }

  @Override
  public void onMessage(EncryptObjectResponse response) {
    events.add(response.getData());
  }

  @Override
  public void onReady() {
    events.add(READY);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    events.add(status.isOk() ? status : connection.explain(status, trailers));
  }

  @Override
  public void seal(byte[] input, int offset, int size, boolean endsObject) throws IOException {
    while (!events.isEmpty() || !call.isReady()) {
      if (!takeEvent()) {
        throw new IOException("the daemon ended the object before its input did");
      }
    }
    call.sendMessage(
        EncryptObjectRequest.newBuilder()
            .setData(ByteString.copyFrom(input, offset, size))
            .build());
    if (endsObject) {
      call.halfClose();
      boolean goesOn = true;
      while (goesOn) {
        goesOn = takeEvent();
      }
    }
  }

  /** False if the call has ended well. */
  private boolean takeEvent() throws IOException {
    Object event;
    try {
      event = events.take();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("interrupted while encrypting an object");
    }
    if (event instanceof Sm4dException) {
      throw (Sm4dException) event;
    }
    if (event instanceof ByteString) {
      ((ByteString) event).writeTo(target);
      call.request(1);
    }
    return !(event instanceof Status);
  }

  @Override
  public void close() {
    call.cancel("the stream was closed", null);
  }
}
