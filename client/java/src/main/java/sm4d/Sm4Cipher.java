package sm4d;

import java.nio.ByteBuffer;
import java.security.AlgorithmParameters;
import java.security.GeneralSecurityException;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.Key;
import java.security.NoSuchAlgorithmException;
import java.security.ProviderException;
import java.security.SecureRandom;
import java.security.spec.AlgorithmParameterSpec;
import java.security.spec.InvalidParameterSpecException;
import java.util.Arrays;
import java.util.Locale;
import javax.crypto.AEADBadTagException;
import javax.crypto.BadPaddingException;
import javax.crypto.Cipher;
import javax.crypto.CipherSpi;
import javax.crypto.IllegalBlockSizeException;
import javax.crypto.NoSuchPaddingException;
import javax.crypto.ShortBufferException;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** SM4 for {@link Cipher}, with BouncyCastle's defaults. */
final class Sm4Cipher extends CipherSpi {
  enum Mode {
    ECB,
    CBC,
    CTR,
    GCM
  }

  private static final int BLOCK = 16;
  private static final byte[] EMPTY = {};

  private final NativeStream stream = new NativeStream();
  private Mode mode = Mode.ECB;
  private boolean hasNamedMode;
  private boolean pads = true;

  private boolean encrypts;
  private byte[] iv = EMPTY;
  private int tagBytes;
  // Under the present key.
  private byte[] lastSealingIv;
  private boolean needsInit = true;
  private long textBytes;
  // Input that has given no output yet: part of a block, or all of a GCM ciphertext.
  private byte[] held = new byte[2 * BLOCK];
  private int heldBytes;

  @Override
  protected void engineSetMode(String name) throws NoSuchAlgorithmException {
    try {
      mode = Mode.valueOf(name.toUpperCase(Locale.ROOT));
    } catch (IllegalArgumentException e) {
      throw new NoSuchAlgorithmException("sm4d has no mode " + name, e);
    }
    hasNamedMode = true;
  }

  @Override
  protected void engineSetPadding(String name) throws NoSuchPaddingException {
    pads = !name.equalsIgnoreCase("NoPadding");
    if (pads && (mode == Mode.GCM || !name.matches("(?i)PKCS[57]Padding"))) {
      throw new NoSuchPaddingException("sm4d has no padding " + name + " for " + mode);
    }
  }

  @Override
  protected int engineGetBlockSize() {
    return BLOCK;
  }

  @Override
  protected int engineGetKeySize(Key key) {
    return 8 * BLOCK;
  }

  @Override
  protected byte[] engineGetIV() {
    return iv.length == 0 ? null : iv.clone();
  }

  @Override
  protected AlgorithmParameters engineGetParameters() {
    if (iv.length == 0) {
      return null;
    }
    try {
      // The JDK's parameters for AES are a bare IV of the same size.
      boolean isGcm = mode == Mode.GCM;
      AlgorithmParameters parameters = AlgorithmParameters.getInstance(isGcm ? "GCM" : "AES");
      parameters.init(
          isGcm
              ? new GCMParameterSpec(8 * tagBytes, iv)
              : new IvParameterSpec(mode == Mode.CTR ? Arrays.copyOf(iv, BLOCK) : iv));
      return parameters;
    } catch (GeneralSecurityException e) {
      throw new ProviderException(e);
    }
  }

  @Override
  protected void engineInit(int use, Key key, SecureRandom random) throws InvalidKeyException {
    try {
      engineInit(use, key, (AlgorithmParameterSpec) null, random);
    } catch (InvalidAlgorithmParameterException e) {
      throw new InvalidKeyException(e.getMessage(), e);
    }
  }

  @Override
  protected void engineInit(int use, Key key, AlgorithmParameters given, SecureRandom random)
      throws InvalidKeyException, InvalidAlgorithmParameterException {
    Class<? extends AlgorithmParameterSpec> kind =
        mode == Mode.GCM ? GCMParameterSpec.class : IvParameterSpec.class;
    try {
      engineInit(use, key, given == null ? null : given.getParameterSpec(kind), random);
    } catch (InvalidParameterSpecException e) {
      throw new InvalidAlgorithmParameterException(mode + " needs " + kind.getSimpleName(), e);
    }
  }

  @Override
  protected void engineInit(int use, Key key, AlgorithmParameterSpec spec, SecureRandom random)
      throws InvalidKeyException, InvalidAlgorithmParameterException {
    if (use != Cipher.ENCRYPT_MODE && use != Cipher.DECRYPT_MODE) {
      throw new InvalidKeyException("sm4d encrypts and decrypts, and does not wrap keys");
    }
    needsInit = true;
    encrypts = use == Cipher.ENCRYPT_MODE;
    takeParameters(spec, random);
    byte[] bytes = key == null ? null : key.getEncoded();
    if (bytes == null || bytes.length != BLOCK) {
      throw new InvalidKeyException("an SM4 key has 16 bytes");
    }
    if (stream.setKey(bytes)) {
      lastSealingIv = null;
    }
    // Another kind of key may have given its own array.
    if (key.getClass() == SecretKeySpec.class) {
      Arrays.fill(bytes, (byte) 0);
    }
    if (mode == Mode.GCM && encrypts) {
      if (Arrays.equals(iv, lastSealingIv)) {
        throw new InvalidAlgorithmParameterException("GCM must not encrypt twice under one IV");
      }
      lastSealingIv = iv;
    }
    needsInit = false;
    restart();
  }

  private void takeParameters(AlgorithmParameterSpec spec, SecureRandom random)
      throws InvalidAlgorithmParameterException {
    tagBytes = mode == Mode.GCM ? BLOCK : 0;
    if (mode == Mode.ECB) {
      if (spec != null && (hasNamedMode || !(spec instanceof IvParameterSpec))) {
        throw new InvalidAlgorithmParameterException("ECB takes no IV");
      }
    } else if (spec == null && encrypts) {
      iv = new byte[mode == Mode.GCM ? 12 : BLOCK];
      (random == null ? new SecureRandom() : random).nextBytes(iv);
    } else if (mode == Mode.GCM && spec instanceof GCMParameterSpec) {
      int bits = ((GCMParameterSpec) spec).getTLen();
      if (bits % 8 != 0 || bits < 96 || bits > 128) {
        throw new InvalidAlgorithmParameterException("a GCM tag has 96 to 128 bits, not " + bits);
      }
      tagBytes = bits / 8;
      iv = ((GCMParameterSpec) spec).getIV();
    } else if (spec != null && spec.getClass() == IvParameterSpec.class) {
      // A subclass may carry associated data, which must not be dropped.
      iv = ((IvParameterSpec) spec).getIV();
    } else {
      throw new InvalidAlgorithmParameterException(
          mode + " needs an IvParameterSpec" + (mode == Mode.GCM ? " or a GCMParameterSpec" : ""));
    }
    int least = mode == Mode.ECB ? 0 : mode == Mode.GCM ? 1 : mode == Mode.CTR ? 8 : BLOCK;
    if (iv.length < least || (iv.length > BLOCK && mode != Mode.GCM)) {
      throw new InvalidAlgorithmParameterException(
          mode + " cannot take an IV of " + iv.length + " bytes");
    }
  }

  private void restart() {
    Arrays.fill(held, 0, heldBytes, (byte) 0);
    heldBytes = 0;
    textBytes = 0;
    stream.start(mode, encrypts, mode == Mode.CTR ? Arrays.copyOf(iv, BLOCK) : iv);
  }

  private boolean opensGcm() {
    return mode == Mode.GCM && !encrypts;
  }

  private boolean takesBlocks() {
    return pads || mode == Mode.ECB || mode == Mode.CBC;
  }

  private void checkReady() {
    if (needsInit) {
      throw new IllegalStateException("call init first; GCM needs a new IV for each message");
    }
  }

  @Override
  protected void engineUpdateAAD(byte[] aad, int offset, int size) {
    checkReady();
    if (mode != Mode.GCM) {
      throw new UnsupportedOperationException(mode + " takes no associated data");
    }
    if (textBytes > 0 || heldBytes > 0) {
      throw new IllegalStateException("associated data must come before the text");
    }
    stream.authenticate(aad, offset, size);
  }

  @Override
  protected void engineUpdateAAD(ByteBuffer aad) {
    byte[] bytes = new byte[aad.remaining()];
    aad.get(bytes);
    engineUpdateAAD(bytes, 0, bytes.length);
  }

  @Override
  protected int engineGetOutputSize(int inputBytes) {
    int total = Math.addExact(heldBytes, inputBytes);
    if (!encrypts) {
      return Math.max(0, total - tagBytes);
    }
    return Math.addExact(total, pads ? BLOCK - total % BLOCK : tagBytes);
  }

  private int updateSize(int inputBytes) {
    int total = Math.addExact(heldBytes, inputBytes);
    if (opensGcm() || total == 0) {
      return 0;
    }
    // The last block may be the padding.
    return takesBlocks() ? (total - (pads && !encrypts ? 1 : 0)) / BLOCK * BLOCK : total;
  }

  @Override
  protected byte[] engineUpdate(byte[] input, int offset, int size) {
    checkReady();
    byte[] output = new byte[updateSize(size)];
    update(input, offset, size, output, 0);
    return output;
  }

  @Override
  protected int engineUpdate(byte[] input, int offset, int size, byte[] output, int at)
      throws ShortBufferException {
    checkRoom(output, at, updateSize(size));
    return update(input, offset, size, output, at);
  }

  /** CipherSpi's own wants room for the final output too. */
  @Override
  protected int engineUpdate(ByteBuffer input, ByteBuffer output) throws ShortBufferException {
    int size = input.remaining();
    if (output.remaining() >= engineGetOutputSize(size) || output.remaining() < updateSize(size)) {
      return super.engineUpdate(input, output);
    }
    byte[] from = new byte[size];
    input.get(from);
    byte[] to = engineUpdate(from, 0, size);
    output.put(to);
    Arrays.fill(from, (byte) 0);
    Arrays.fill(to, (byte) 0);
    return to.length;
  }

  @Override
  protected byte[] engineDoFinal(byte[] input, int offset, int size)
      throws IllegalBlockSizeException, BadPaddingException {
    checkReady();
    byte[] output = new byte[engineGetOutputSize(size)];
    int written = finish(input, offset, size, output, 0);
    if (written == output.length) {
      return output;
    }
    byte[] unpadded = Arrays.copyOf(output, written);
    Arrays.fill(output, (byte) 0);
    return unpadded;
  }

  @Override
  protected int engineDoFinal(byte[] input, int offset, int size, byte[] output, int at)
      throws ShortBufferException, IllegalBlockSizeException, BadPaddingException {
    checkRoom(output, at, engineGetOutputSize(size));
    return finish(input, offset, size, output, at);
  }

  private void checkRoom(byte[] output, int at, int needed) throws ShortBufferException {
    checkReady();
    if ((output == null ? 0 : output.length - at) < needed) {
      throw new ShortBufferException("the output needs " + needed + " bytes");
    }
  }

  private int update(byte[] input, int offset, int size, byte[] output, int at) {
    int due = updateSize(size);
    if (input == output && due > 0 && (offset != at || heldBytes > 0)) {
      byte[] copy = Arrays.copyOfRange(input, offset, offset + size);
      update(copy, 0, size, output, at);
      Arrays.fill(copy, (byte) 0);
      return due;
    }
    int taken = 0;
    int written = 0;
    if (due > 0 && heldBytes > 0) {
      taken = BLOCK - heldBytes;
      hold(input, offset, taken);
      written = cryptHeld(output, at);
    }
    crypt(input, offset + taken, due - written, output, at + written);
    taken += due - written;
    hold(input, offset + taken, size - taken);
    return due;
  }

  private void hold(byte[] input, int offset, int size) {
    if (size == 0) {
      return;
    }
    if (size > held.length - heldBytes) {
      held = Arrays.copyOf(held, Math.max(heldBytes + size, held.length + held.length / 2));
    }
    System.arraycopy(input, offset, held, heldBytes, size);
    heldBytes += size;
  }

  private int cryptHeld(byte[] output, int at) {
    crypt(held, 0, BLOCK, output, at);
    Arrays.fill(held, 0, BLOCK, (byte) 0);
    heldBytes = 0;
    return BLOCK;
  }

  private void crypt(byte[] input, int offset, int size, byte[] output, int at) {
    textBytes += size;
    // What a short IV leaves is the counter, which must not run into it.
    int counterBits = 8 * (BLOCK - iv.length);
    if (mode == Mode.CTR
        && counterBits > 0
        && counterBits < 56
        && textBytes > (long) BLOCK << counterBits) {
      throw new IllegalStateException("the text is too long for the counter that the IV leaves");
    }
    stream.update(input, offset, size, output, at);
  }

  private int finish(byte[] input, int offset, int size, byte[] output, int at)
      throws IllegalBlockSizeException, BadPaddingException {
    try {
      if (opensGcm()) {
        return open(input, offset, size, output, at);
      }
      if (takesBlocks() && !(pads && encrypts)) {
        int total = heldBytes + size;
        if (total % BLOCK != 0 || (pads && total == 0)) {
          throw new IllegalBlockSizeException("the input is not whole blocks of 16 bytes");
        }
      }
      int written = update(input, offset, size, output, at);
      if (mode == Mode.GCM) {
        stream.finish(output, at + written, tagBytes);
        needsInit = true;
        return written + tagBytes;
      }
      if (pads && encrypts) {
        Arrays.fill(held, heldBytes, BLOCK, (byte) (BLOCK - heldBytes));
      }
      written += pads ? cryptHeld(output, at + written) : 0;
      return pads && !encrypts ? unpad(output, at, written) : written;
    } finally {
      if (!needsInit) {
        restart();
      }
    }
  }

  /** Its time does not depend on the padding, unless that is bad. */
  private static int unpad(byte[] output, int at, int size) throws BadPaddingException {
    int count = output[at + size - 1] & 0xff;
    int wrong = ((count - 1) | (BLOCK - count)) >> 31;
    for (int back = 1; back <= BLOCK; back++) {
      wrong |= ~((count - back) >> 31) & ((output[at + size - back] & 0xff) ^ count);
    }
    if (wrong != 0) {
      Arrays.fill(output, at, at + size, (byte) 0);
      throw new BadPaddingException("the padding is bad: the key, the IV or the input is wrong");
    }
    return size - count;
  }

  private int open(byte[] input, int offset, int size, byte[] output, int at)
      throws AEADBadTagException {
    boolean isHeld = heldBytes > 0 || (input == output && offset != at);
    if (isHeld) {
      hold(input, offset, size);
    }
    byte[] sealed = isHeld ? held : input;
    int start = isHeld ? 0 : offset;
    int text = (isHeld ? heldBytes : size) - tagBytes;
    if (text < 0) {
      throw new AEADBadTagException("the input is shorter than its tag");
    }
    crypt(sealed, start, text, output, at);
    if (!stream.verify(sealed, start + text, tagBytes)) {
      if (text > 0) {
        Arrays.fill(output, at, at + text, (byte) 0);
      }
      throw new AEADBadTagException("the tag does not match");
    }
    return text;
  }
}
