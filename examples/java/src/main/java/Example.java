import com.google.protobuf.ByteString;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;
import sm4d.v1.ObjectServiceGrpc;
import sm4d.v1.Objects.EncryptObjectRequest;
import sm4d.v1.RecordServiceGrpc;
import sm4d.v1.Records.DecryptRecordRequest;
import sm4d.v1.Records.EncryptRecordRequest;

/**
 * Seals a record and opens it again, then streams the file IN into the object OUT.
 *
 * <pre>
 * mvn compile dependency:copy-dependencies
 * java -cp 'target/classes:target/dependency/*' Example KEY IN OUT
 * </pre>
 *
 * $SM4D_SERVER is unix:PATH, or HOST:PORT with $SM4D_CA_FILE and $SM4D_TOKEN_FILE.
 */
public final class Example {
  public static void main(String[] args) throws Exception {
    if (args.length != 3 || System.getenv("SM4D_SERVER") == null) {
      System.err.println("usage: SM4D_SERVER=ADDRESS java Example KEY IN OUT");
      System.exit(2);
    }
    ManagedChannel channel = connect(System.getenv("SM4D_SERVER"));
    try {
      sealRecord(channel, args[0]);
      encryptFile(channel, args[0], Path.of(args[1]), Path.of(args[2]));
    } finally {
      channel.shutdownNow();
    }
  }

  static ManagedChannel connect(String address) throws IOException {
    ChannelCredentials security = InsecureChannelCredentials.create();
    if (!address.startsWith("unix:")) {
      var authority = new File(System.getenv("SM4D_CA_FILE"));
      security = TlsChannelCredentials.newBuilder().trustManager(authority).build();
    }
    var headers = new Metadata();
    if (System.getenv("SM4D_TOKEN_FILE") != null) {
      String token = Files.readString(Path.of(System.getenv("SM4D_TOKEN_FILE"))).strip();
      var name = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(name, "Bearer " + token);
    }
    return Grpc.newChannelBuilder(address, security)
        // A call that crosses the closing of an old connection is sent again, if it fits this.
        .perRpcBufferLimit(16 << 20)
        .retryBufferSize(256 << 20)
        .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
        .build();
  }

  static void sealRecord(ManagedChannel channel, String key) throws Exception {
    var records = RecordServiceGrpc.newBlockingV2Stub(channel);
    var row = ByteString.copyFromUtf8("row 7");
    var value = ByteString.copyFromUtf8("a value");
    var seal = EncryptRecordRequest.newBuilder().setKey(key).setPlaintext(value).setContext(row);
    ByteString record = records.encryptRecord(seal.build()).getRecord();
    var open = DecryptRecordRequest.newBuilder().setRecord(record).setContext(row);
    ByteString opened = records.decryptRecord(open.build()).getPlaintext();
    System.out.println(HexFormat.of().formatHex(record.toByteArray()));
    System.out.println(opened.toStringUtf8());
  }

  /** The output is whole only if the call ends well, so it gets its name only then. */
  static void encryptFile(ManagedChannel channel, String key, Path in, Path out) throws Exception {
    var call = ObjectServiceGrpc.newBlockingV2Stub(channel).encryptObject();
    // The daemon takes no more input while its output is not read.
    CompletableFuture.runAsync(() -> {
      try (var source = Files.newInputStream(in)) {
        var request = EncryptObjectRequest.newBuilder().setKey(key);
        // When write fails, read gives the cause.
        while (call.write(request.build())) {
          byte[] part = source.readNBytes(1 << 20);
          if (part.length == 0) {
            call.halfClose();
            return;
          }
          request = EncryptObjectRequest.newBuilder().setData(ByteString.copyFrom(part));
        }
      } catch (Exception cause) {
        // halfClose would pass off what was read as the whole file.
        call.cancel("cannot send " + in, cause);
      }
    });
    Path partial = Path.of(out + ".partial");
    try {
      try (var sink = Files.newOutputStream(partial)) {
        for (var reply = call.read(); reply != null; reply = call.read()) {
          reply.getData().writeTo(sink);
        }
      }
      Files.move(partial, out, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }
}
