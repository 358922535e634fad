import cn.hutool.core.util.HexUtil;
import cn.hutool.crypto.symmetric.SM4;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.security.Security;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.bouncycastle.jce.provider.BouncyCastleProvider;

/**
 * Answers lines of "LIBRARY VERB MODE PADDING KEY IV TAG_BYTES INPUT", as partners' programs would.
 * Hutool's ciphertext is Base64, and all else is hex.
 */
public final class Partner {
  public static void main(String[] arguments) throws Exception {
    Security.addProvider(new BouncyCastleProvider());
    BufferedReader lines =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      String[] words = line.split(" ", -1);
      System.out.println(words[0].equals("Hutool") ? byHutool(words) : byBouncyCastle(words));
    }
  }

  private static byte[] bytes(String hex) {
    return hex.isEmpty() ? new byte[0] : HexUtil.decodeHex(hex);
  }

  private static String byHutool(String[] words) {
    SM4 sm4 = new SM4(words[2], words[3], bytes(words[4]), bytes(words[5]));
    return words[1].equals("encrypt")
        ? sm4.encryptBase64(bytes(words[7]))
        : HexUtil.encodeHexStr(sm4.decrypt(cn.hutool.core.codec.Base64.decode(words[7])));
  }

  private static String byBouncyCastle(String[] words) throws Exception {
    Cipher cipher = Cipher.getInstance("SM4/" + words[2] + "/" + words[3], "BC");
    byte[] iv = bytes(words[5]);
    int tagBits = 8 * Integer.parseInt(words[6]);
    cipher.init(
        words[1].equals("encrypt") ? Cipher.ENCRYPT_MODE : Cipher.DECRYPT_MODE,
        new SecretKeySpec(bytes(words[4]), "SM4"),
        tagBits > 0
            ? new GCMParameterSpec(tagBits, iv)
            : iv.length > 0 ? new IvParameterSpec(iv) : null);
    return HexUtil.encodeHexStr(cipher.doFinal(bytes(words[7])));
  }
}
