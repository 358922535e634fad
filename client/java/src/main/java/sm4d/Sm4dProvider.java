package sm4d;

import java.lang.reflect.Field;
import java.security.GeneralSecurityException;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidParameterException;
import java.security.Provider;
import java.security.ProviderException;
import java.security.SecureRandom;
import java.security.Security;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import javax.crypto.Cipher;
import javax.crypto.KeyGeneratorSpi;
import javax.crypto.SecretKey;
import javax.crypto.spec.SecretKeySpec;

/**
 * SM4 in GCM, CTR, CBC and ECB, for programs that hold their own keys. It needs no daemon. Where
 * the jar's library cannot load, it offers nothing.
 */
public final class Sm4dProvider extends Provider {
  public static final String NAME = "sm4d";

  private static final long serialVersionUID = 1;
  private static final String MODES = "ECB|CBC|CTR|GCM";
  private static final String PADDINGS = "NOPADDING|PKCS5PADDING|PKCS7PADDING";

  public Sm4dProvider() {
    super(NAME, 0.1, Native.FAILURE == null ? "SM4 on " + Native.backend() : Native.FAILURE);
    if (Native.FAILURE != null) {
      return;
    }
    Map<String, String> attributes = new HashMap<>();
    attributes.put("SupportedModes", MODES);
    attributes.put("SupportedPaddings", PADDINGS);
    offer("Cipher", Sm4Cipher.class, Sm4Cipher::new, attributes);
    offer("KeyGenerator", KeyGenerator.class, KeyGenerator::new, null);
  }

  /**
   * Makes this the first choice for SM4, of {@code Cipher.getInstance} and of Hutool.
   *
   * @return false, with nothing changed, if the jar's library cannot load, or the JDK wants the jar
   *     signed
   */
  public static synchronized boolean install() {
    Sm4dProvider ours = new Sm4dProvider();
    try {
      Cipher.getInstance("SM4", ours);
    } catch (GeneralSecurityException | SecurityException unusable) {
      return false;
    }
    if (Security.insertProviderAt(ours, 1) != -1) {
      takeOverFromHutool(ours);
    }
    return true;
  }

  /** Hutool names its provider in each call, and has no setting for which. */
  private static void takeOverFromHutool(Provider ours) {
    try {
      Class<?> global = Class.forName("cn.hutool.crypto.GlobalBouncyCastleProvider");
      Object holder = global.getEnumConstants()[0];
      Field field = global.getDeclaredField("provider");
      field.setAccessible(true);
      Provider theirs = (Provider) field.get(holder);
      if (theirs != null) {
        field.set(holder, new Overlay(ours, theirs));
      }
    } catch (ClassNotFoundException absent) {
      // The program has no Hutool.
    } catch (ReflectiveOperationException e) {
      throw new ProviderException("this version of Hutool keeps its provider another way", e);
    }
  }

  private <T> void offer(
      String type, Class<T> kind, Supplier<T> maker, Map<String, String> traits) {
    putService(
        new Service(this, type, "SM4", kind.getName(), null, traits) {
          @Override
          public Object newInstance(Object parameter) {
            return maker.get();
          }
        });
  }

  /** Another provider, but for the SM4 ciphers that ours has. */
  private static final class Overlay extends Provider {
    private static final long serialVersionUID = 1;
    private static final Pattern OFFERED =
        Pattern.compile("(?i)SM4/(" + MODES + ")/(" + PADDINGS + ")");

    private final Provider ours;
    private final Provider theirs;
    // Cipher asks for the whole transformation, then for parts of it, and last for "SM4".
    private final transient ThreadLocal<Boolean> isOurs = ThreadLocal.withInitial(() -> true);

    Overlay(Provider ours, Provider theirs) {
      super(theirs.getName(), theirs.getVersion(), theirs.getInfo() + ", with sm4d's SM4");
      this.ours = ours;
      this.theirs = theirs;
    }

    @Override
    public Service getService(String type, String algorithm) {
      if (!type.equals("Cipher") || !algorithm.regionMatches(true, 0, "SM4", 0, 3)) {
        return theirs.getService(type, algorithm);
      }
      if (algorithm.length() == 3) {
        Provider chosen = isOurs.get() ? ours : theirs;
        isOurs.remove();
        return chosen.getService(type, algorithm);
      }
      if (algorithm.matches("[^/]+/[^/]+/[^/]+")) {
        isOurs.set(OFFERED.matcher(algorithm).matches());
      }
      return isOurs.get() && algorithm.contains("/") ? null : theirs.getService(type, algorithm);
    }
  }

  private static final class KeyGenerator extends KeyGeneratorSpi {
    private SecureRandom random;

    @Override
    protected void engineInit(SecureRandom given) {
      random = given;
    }

    @Override
    protected void engineInit(AlgorithmParameterSpec spec, SecureRandom given)
        throws InvalidAlgorithmParameterException {
      throw new InvalidAlgorithmParameterException("an SM4 key has no parameters");
    }

    @Override
    protected void engineInit(int bits, SecureRandom given) {
      if (bits != 128) {
        throw new InvalidParameterException("an SM4 key has 128 bits, not " + bits);
      }
      random = given;
    }

    @Override
    protected SecretKey engineGenerateKey() {
      byte[] bytes = new byte[16];
      (random == null ? new SecureRandom() : random).nextBytes(bytes);
      SecretKey key = new SecretKeySpec(bytes, "SM4");
      Arrays.fill(bytes, (byte) 0);
      return key;
    }
  }
}
