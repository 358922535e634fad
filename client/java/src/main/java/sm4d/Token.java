package sm4d;

import io.grpc.Metadata;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Arrays;
import java.util.List;

/** The caller's token, if it has one. Its file is read again whenever that changes. */
final class Token {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final String WHOLE = "sm4d_[0-9a-f]{16}_[0-9a-f]{64}";

  private final Path file;
  private List<?> stamp;
  private String text;

  Token(String given, Path tokenFile) throws IOException {
    file = given == null && tokenFile != null && Files.isRegularFile(tokenFile) ? tokenFile : null;
    stamp = file == null ? null : stamp();
    text = given != null ? given.trim() : tokenFile == null ? null : read(tokenFile).trim();
    if (text != null && !text.matches("[!-~]{1,4096}")) {
      throw new IllegalArgumentException("give one token, as `sm4ctl token create` prints it");
    }
  }

  synchronized Metadata headers() {
    try {
      List<?> now = file == null ? null : stamp();
      if (now != null && !now.equals(stamp)) {
        String found = read(file).trim();
        if (found.matches(WHOLE)) {
          text = found;
          stamp = now;
        }
      }
    } catch (IOException beingReplaced) {
      // The last token serves meanwhile.
    }
    Metadata headers = new Metadata();
    if (text != null) {
      headers.put(AUTHORIZATION, "Bearer " + text);
    }
    return headers;
  }

  private List<?> stamp() throws IOException {
    BasicFileAttributes about = Files.readAttributes(file, BasicFileAttributes.class);
    return Arrays.asList(about.fileKey(), about.size(), about.lastModifiedTime());
  }

  /** A PEM file, however an editor saved it. */
  static InputStream asAscii(Path file) throws IOException {
    return new ByteArrayInputStream(read(file).getBytes(StandardCharsets.US_ASCII));
  }

  private static String read(Path file) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    boolean hasUtf16Mark = bytes.length > 0 && (bytes[0] & 0xfe) == 0xfe;
    return new String(bytes, hasUtf16Mark ? StandardCharsets.UTF_16 : StandardCharsets.UTF_8)
        .replace("\ufeff", "");
  }
}
