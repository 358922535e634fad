package sm4d;

/** Where records and objects are encrypted. */
public enum CipherIn {
  /** In this process if the jar's library loads and the caller has the grant; else the daemon. */
  AUTO,
  CLIENT,
  DAEMON
}
