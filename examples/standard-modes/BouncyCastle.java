import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.bouncycastle.jce.provider.BouncyCastleProvider;

/** SM4 by BouncyCastle: ctr, gcm, cbc and ecb. */
public final class BouncyCastle {
  public static void main(String[] args) throws Exception {
    if (args.length < 3 || !args[0].matches("encrypt|decrypt")) {
      System.err.println("usage: encrypt|decrypt MODE KEY_FILE [IV_HEX [AAD_HEX]] <IN >OUT");
      System.exit(2);
    }
    int direction = args[0].equals("encrypt") ? Cipher.ENCRYPT_MODE : Cipher.DECRYPT_MODE;
    var key = new SecretKeySpec(Files.readAllBytes(Path.of(args[2])), "SM4");
    byte[] iv = HexFormat.of().parseHex(args.length > 3 ? args[3] : "");

    String name =
        switch (args[1]) {
          case "ctr" -> "SM4/CTR/NoPadding";
          case "gcm" -> "SM4/GCM/NoPadding";
          case "cbc" -> "SM4/CBC/PKCS7Padding";
          case "ecb" -> "SM4/ECB/PKCS7Padding";
          default -> throw new IllegalArgumentException("the modes are ctr, gcm, cbc and ecb");
        };
    var cipher = Cipher.getInstance(name, new BouncyCastleProvider());
    switch (args[1]) {
      case "gcm" -> cipher.init(direction, key, new GCMParameterSpec(128, iv));
      case "ecb" -> cipher.init(direction, key);
      default -> cipher.init(direction, key, new IvParameterSpec(iv));
    }
    if (args.length > 4) {
      cipher.updateAAD(HexFormat.of().parseHex(args[4]));
    }
    // GCM's tag comes last, as in sm4d.
    System.out.write(cipher.doFinal(System.in.readAllBytes()));
    System.exit(System.out.checkError() ? 1 : 0);
  }
}
