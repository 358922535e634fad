import static java.nio.charset.StandardCharsets.UTF_8;

import cn.hutool.core.io.IoUtil;
import cn.hutool.crypto.SmUtil;
import cn.hutool.crypto.symmetric.SM4;
import java.io.IOException;
import java.time.Duration;
import java.util.Scanner;
import sm4d.Client;
import sm4d.Sm4dException;

/** One call on standard input, for the tests in Python. */
public final class Tool {
  private Tool() {}

  public static void main(String[] words) throws IOException {
    byte[] context = "row 7".getBytes(UTF_8);
    if (words[0].equals("hutool")) {
      SM4 sm4 = SmUtil.sm4("0123456789abcdef".getBytes(UTF_8));
      new Scanner(System.in).forEachRemaining(line -> System.out.println(sm4.encryptHex(line)));
      return;
    }
    try (Client client =
        Client.builder().retryFor(Duration.ofSeconds(Long.getLong("retry", 0))).build()) {
      if (words[0].equals("seal")) {
        System.err.println("calling");
        System.out.write(client.encrypt("k", IoUtil.readBytes(System.in), context));
      } else if (words[0].equals("open")) {
        System.out.write(client.decrypt(IoUtil.readBytes(System.in), context));
      } else if (words[0].equals("encrypt")) {
        client.encryptObject("k", System.in, System.out, context);
      } else {
        IoUtil.copy(client.decrypting(System.in, context), System.out);
      }
      System.out.flush();
    } catch (Sm4dException e) {
      System.err.println(e.getClass().getSimpleName() + ": " + e.getMessage());
      System.exit(1);
    }
  }
}
