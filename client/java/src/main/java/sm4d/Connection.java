package sm4d;

import com.google.protobuf.Descriptors;
import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptors;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.UnknownHostException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** Makes calls on a channel, and repeats those that may be repeated. */
final class Connection {
  private static final Metadata.Key<String> PUSHBACK =
      Metadata.Key.of("grpc-retry-pushback-ms", Metadata.ASCII_STRING_MARSHALLER);

  private final String address;
  private final Token token;
  private final Duration timeout;
  private final Duration retryFor;
  private final ManagedChannel channel;

  Connection(Client.Builder options) throws IOException {
    address = resolve(options.address);
    token = new Token(options.token, options.tokenFile);
    timeout = options.timeout;
    retryFor = options.retryFor;
    boolean isSocket = address.startsWith("unix:");
    ManagedChannelBuilder<?> builder =
        Grpc.newChannelBuilder(
            isSocket ? address : "dns:///" + address,
            isSocket ? InsecureChannelCredentials.create() : tls(options));
    if (isSocket && builder instanceof NettyChannelBuilder) {
      // Netty would log that a Unix socket has no such option.
      ((NettyChannelBuilder) builder).withOption(ChannelOption.SO_KEEPALIVE, null);
    }
    channel =
        builder
            .maxInboundMessageSize(64 << 20)
            .keepAliveTime(20, TimeUnit.SECONDS)
            // A call that crosses the closing of an old connection is sent again, if it fits this.
            .perRpcBufferLimit(16 << 20)
            .retryBufferSize(256 << 20)
            // Or a DNS record could have it repeat calls that did reach the daemon.
            .disableServiceConfigLookUp()
            .build();
  }

  private static String resolve(String address) {
    if (address.matches("(?!unix:)([\\w.-]+|\\[[\\w:.%]+]):\\d{1,5}")) {
      return address;
    }
    if (address.isEmpty() || (address.contains(":") && !address.matches("(unix:|/|\\.).*"))) {
      throw new IllegalArgumentException("'" + address + "' is not unix:PATH or HOST:PORT");
    }
    Path path = Paths.get(address.replaceFirst("^unix:(//)?", "")).toAbsolutePath();
    return "unix://"
        + (Files.isDirectory(path) ? path.resolve("sm4d.sock") : path).toUri().getRawPath();
  }

  private static ChannelCredentials tls(Client.Builder options) throws IOException {
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    if (options.caFile != null) {
      tls.trustManager(Token.asAscii(options.caFile));
    }
    if ((options.certFile == null) != (options.certKeyFile == null)) {
      throw new IllegalArgumentException("a client certificate needs its file and its key's");
    }
    if (options.certFile != null) {
      tls.keyManager(Token.asAscii(options.certFile), Token.asAscii(options.certKeyFile));
    }
    return tls.build();
  }

  void close() {
    channel.shutdownNow();
  }

  /** For a call that may be repeated. */
  <R extends Message> R call(Message request, R response) {
    return call(request, response, true);
  }

  /** One that is not repeatable is sent again only if it surely had no effect. */
  <R extends Message> R call(Message request, R response, boolean isRepeatable) {
    long giveUpAt = 0;
    for (long pause = 20; ; pause = Math.min(2 * pause, 1000)) {
      CallOptions options = CallOptions.DEFAULT;
      if (timeout != null) {
        options = options.withDeadlineAfter(timeout.toNanos(), TimeUnit.NANOSECONDS);
      }
      try {
        return ClientCalls.blockingUnaryCall(newCall(request, response, options), request);
      } catch (StatusRuntimeException failure) {
        Sm4dException error = explain(failure.getStatus(), failure.getTrailers());
        long now = System.nanoTime() / 1_000_000;
        giveUpAt = giveUpAt == 0 ? now + retryFor.toMillis() : giveUpAt;
        long asked = pushback(failure.getTrailers());
        long delay = Math.max(asked, 0) + ThreadLocalRandom.current().nextLong(pause / 2, pause);
        boolean mayRepeat =
            error instanceof Sm4dException.Overloaded
                || (error instanceof Sm4dException.Unavailable
                    && (isRepeatable || wasNeverSent(failure.getStatus())));
        if (!mayRepeat || now + delay > giveUpAt || channel.isShutdown() || !sleep(delay)) {
          throw error;
        }
        channel.resetConnectBackoff();
      }
    }
  }

  /** In sm4d's API each method has messages of its own. */
  <Q extends Message, R extends Message> ClientCall<Q, R> newCall(
      Q request, R response, CallOptions options) {
    for (Descriptors.ServiceDescriptor service :
        request.getDescriptorForType().getFile().getServices()) {
      for (Descriptors.MethodDescriptor method : service.getMethods()) {
        if (method.getInputType() != request.getDescriptorForType()
            || method.getOutputType() != response.getDescriptorForType()) {
          continue;
        }
        MethodDescriptor<Q, R> descriptor =
            MethodDescriptor.newBuilder(
                    ProtoUtils.marshaller(request), ProtoUtils.marshaller(response))
                .setFullMethodName(service.getFullName() + "/" + method.getName())
                .setType(
                    method.isClientStreaming()
                        ? MethodDescriptor.MethodType.BIDI_STREAMING
                        : MethodDescriptor.MethodType.UNARY)
                .build();
        return ClientInterceptors.intercept(
                channel, MetadataUtils.newAttachHeadersInterceptor(token.headers()))
            .newCall(descriptor, options);
      }
    }
    throw new IllegalArgumentException("no call takes that request and gives that response");
  }

  Sm4dException explain(Status status, Metadata trailers) {
    String message = status.getDescription() == null ? "" : status.getDescription();
    if (status.getCode() == Status.Code.RESOURCE_EXHAUSTED && pushback(trailers) >= 0) {
      return new Sm4dException.Overloaded(message);
    }
    if (status.getCode() == Status.Code.UNAVAILABLE) {
      String cause = " (" + (status.getCause() == null ? message : status.getCause()) + ")";
      message =
          wasNeverSent(status)
              ? "cannot reach the daemon at " + address + "; see that sm4d is running there" + cause
              : "the daemon at " + address + " did not finish the call" + cause;
    }
    return Sm4dException.of(status.getCode(), message);
  }

  private static boolean wasNeverSent(Status status) {
    for (Throwable cause = status.getCause(); cause != null; cause = cause.getCause()) {
      if (cause instanceof ConnectException
          || cause instanceof FileNotFoundException
          || cause instanceof UnknownHostException) {
        return true;
      }
    }
    return false;
  }

  /** In milliseconds, or negative if the daemon asked for no wait. */
  private static long pushback(Metadata trailers) {
    String asked = trailers == null ? null : trailers.get(PUSHBACK);
    return asked != null && asked.matches("\\d{1,9}") ? Long.parseLong(asked) : -1;
  }

  private static boolean sleep(long milliseconds) {
    try {
      Thread.sleep(milliseconds);
      return true;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
  }
}
