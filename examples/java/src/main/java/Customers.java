import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Collections.singletonList;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.function.Supplier;
import sm4d.BatchException;
import sm4d.Client;
import sm4d.Hmac;
import sm4d.RawCipher;
import sm4d.v1.Raw.Encoding;

/**
 * Moves the column customers.phone_ecb, which Hutool wrote, to records with a blind index.
 * docs/columns.md goes through its commands.
 */
public final class Customers {
  private static final String KEY = "customers";
  private static final int BATCH_ROWS = 1000;

  private final Connection database;
  private final Client client;
  private final int indexVersion;
  private final Hmac index;
  private final RawCipher old;
  private final boolean usesOldColumn = !"off".equals(System.getenv("OLD_COLUMN"));

  private Customers(Connection database, Client client, int indexVersion) {
    this.database = database;
    this.client = client;
    this.indexVersion = indexVersion;
    index = client.hmac("customers-phone").withLength(16).withVersion(indexVersion);
    old = client.raw("hutool").withEncoding(Encoding.ENCODING_HEX);
  }

  public static void main(String[] words) throws SQLException {
    String command = words.length == 0 ? "" : words[0];
    int version = Integer.parseInt(System.getenv().getOrDefault("INDEX_VERSION", "1"));
    try (Connection database = DriverManager.getConnection(System.getenv("JDBC_URL"));
        Client client = Client.builder().build()) {
      database.setAutoCommit(false);
      Customers customers = new Customers(database, client, version);
      if (command.equals("prepare")) {
        customers.prepare();
      } else if (command.equals("migrate")) {
        customers.migrate();
      } else if (command.equals("show") && words.length == 2) {
        System.out.println(customers.phoneOf(Long.parseLong(words[1])));
      } else if (command.equals("find")) {
        System.out.println(customers.find(readLine()));
      } else if (command.equals("set") && words.length == 2) {
        customers.setPhone(Long.parseLong(words[1]), readLine());
      } else if (command.equals("finish")) {
        customers.finish();
      } else {
        throw new IllegalArgumentException(
            "give prepare, migrate, show ID, find, set ID or finish");
      }
      database.commit();
    }
  }

  private static String readLine() {
    return new Scanner(System.in, "UTF-8").nextLine();
  }

  /** The trigger drops a row's new columns whenever the old one changes. */
  private void prepare() throws SQLException {
    execute(
        "ALTER TABLE customers ADD phone bytea, ADD phone_index bytea, ADD index_version int;"
            + "CREATE FUNCTION forget_phone() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            + "  NEW.phone := NULL; NEW.phone_index := NULL; NEW.index_version := NULL;"
            + "  RETURN NEW; END $$;"
            + "CREATE TRIGGER forget_phone BEFORE UPDATE ON customers FOR EACH ROW"
            + "  WHEN (NEW.phone_ecb IS DISTINCT FROM OLD.phone_ecb)"
            + "  EXECUTE FUNCTION forget_phone()");
    database.setAutoCommit(true);
    execute("CREATE INDEX CONCURRENTLY ON customers (phone_index)");
    database.setAutoCommit(false);
  }

  // With the row's id in its context, a record cannot be moved to another row.
  private static byte[] contextOf(long id) {
    return ("customers.phone:" + id).getBytes(UTF_8);
  }

  private String oldColumn() {
    return usesOldColumn ? "phone_ecb" : "NULL::text";
  }

  private String oldFormOf(String phone) {
    return new String(old.encryptBatch(singletonList(phone.getBytes(UTF_8))).get(0), UTF_8);
  }

  private String phoneOf(long id) throws SQLException {
    try (PreparedStatement query =
            statement("SELECT phone, " + oldColumn() + " FROM customers WHERE id = ?", id);
        ResultSet row = query.executeQuery()) {
      if (!row.next()) {
        throw new IllegalArgumentException("there is no customer " + id);
      }
      byte[] phone =
          row.getBytes(1) != null
              ? client.decrypt(row.getBytes(1), contextOf(id))
              : old.decryptBatch(singletonList(row.getBytes(2))).get(0);
      return phone == null ? null : new String(phone, UTF_8);
    }
  }

  /** It writes the old column too, for as long as old programs may read that. */
  private void setPhone(long id, String phone) throws SQLException {
    byte[] record = client.encrypt(KEY, phone.getBytes(UTF_8), contextOf(id));
    if (usesOldColumn) {
      execute("UPDATE customers SET phone_ecb = ? WHERE id = ?", oldFormOf(phone), id);
    }
    store(singletonList(id), singletonList(record), singletonList(index.mac(phone)));
  }

  private List<Long> find(String phone) throws SQLException {
    List<Long> ids = new ArrayList<>();
    try (PreparedStatement query =
            statement(
                "SELECT id FROM customers WHERE phone_index = ANY (?)"
                    + " OR (phone IS NULL AND "
                    + oldColumn()
                    + " = ?::text) ORDER BY id",
                index.searchTerms(phone).toArray(new byte[0][]),
                usesOldColumn ? oldFormOf(phone) : null);
        ResultSet rows = query.executeQuery()) {
      while (rows.next()) {
        ids.add(rows.getLong(1));
      }
    }
    return ids;
  }

  /** Each batch locks its rows and commits, so the table stays in use and a run can be repeated. */
  private void migrate() throws SQLException {
    int moved = 0;
    int failed = 0;
    for (long after = Long.MIN_VALUE; ; database.commit()) {
      List<Long> ids = new ArrayList<>();
      List<byte[]> contexts = new ArrayList<>();
      List<byte[]> records = new ArrayList<>();
      List<byte[]> oldForms = new ArrayList<>();
      try (PreparedStatement query =
              statement(
                  "SELECT id, phone, "
                      + oldColumn()
                      + " FROM customers WHERE id > ? AND (index_version < ? OR (phone IS NULL AND "
                      + oldColumn()
                      + " IS NOT NULL)) ORDER BY id LIMIT ? FOR UPDATE",
                  after,
                  indexVersion,
                  BATCH_ROWS);
          ResultSet rows = query.executeQuery()) {
        while (rows.next()) {
          after = rows.getLong(1);
          ids.add(after);
          contexts.add(contextOf(after));
          records.add(rows.getBytes(2));
          oldForms.add(rows.getBytes(2) == null ? rows.getBytes(3) : null);
        }
      }
      if (ids.isEmpty()) {
        break;
      }
      List<byte[]> phones = reporting(ids, () -> client.decryptBatch(records, contexts));
      List<byte[]> fromOld = reporting(ids, () -> old.decryptBatch(oldForms));
      for (int i = 0; i < ids.size(); i++) {
        byte[] phone = fromOld.get(i);
        // ECB has no tag: under a wrong key, one row in 256 decrypts to noise with no error.
        if (phone != null && !new String(phone, UTF_8).matches("[0-9+() -]*")) {
          System.err.println("row " + ids.get(i) + ": it does not decrypt to a phone number");
        } else if (phone != null) {
          phones.set(i, phone);
        }
      }
      int stored = store(ids, client.encryptBatch(KEY, phones, contexts), index.macBatch(phones));
      moved += stored;
      failed += ids.size() - stored;
    }
    System.out.println("moved " + moved + " rows");
    if (failed > 0) {
      throw new IllegalStateException(
          failed + " rows could not be read, and were left as they are");
    }
  }

  /** A row that cannot be read is named, and has a null result. */
  private static List<byte[]> reporting(List<Long> ids, Supplier<List<byte[]>> batch) {
    try {
      return batch.get();
    } catch (BatchException some) {
      some.errors()
          .forEach(
              (i, error) -> System.err.println("row " + ids.get(i) + ": " + error.getMessage()));
      return some.results();
    }
  }

  private int store(List<Long> ids, List<byte[]> records, List<byte[]> macs) throws SQLException {
    try (PreparedStatement update =
        statement(
            "UPDATE customers SET phone = ?, phone_index = ?, index_version = ? WHERE id = ?")) {
      for (int i = 0; i < ids.size(); i++) {
        if (records.get(i) != null) {
          bind(update, records.get(i), macs.get(i), indexVersion, ids.get(i)).addBatch();
        }
      }
      return update.executeBatch().length;
    }
  }

  /** Drops the old column, unless a row still needs it. */
  private void finish() throws SQLException {
    execute("LOCK TABLE customers");
    try (PreparedStatement query =
            statement(
                "SELECT id FROM customers WHERE phone IS NULL AND phone_ecb IS NOT NULL LIMIT 1");
        ResultSet row = query.executeQuery()) {
      if (row.next()) {
        throw new IllegalStateException("row " + row.getLong(1) + " has not been moved");
      }
    }
    execute("DROP FUNCTION forget_phone CASCADE; ALTER TABLE customers DROP phone_ecb");
  }

  private void execute(String sql, Object... values) throws SQLException {
    try (PreparedStatement statement = statement(sql, values)) {
      statement.execute();
    }
  }

  private PreparedStatement statement(String sql, Object... values) throws SQLException {
    return bind(database.prepareStatement(sql), values);
  }

  private static PreparedStatement bind(PreparedStatement statement, Object... values)
      throws SQLException {
    for (int i = 0; i < values.length; i++) {
      statement.setObject(i + 1, values[i]);
    }
    return statement;
  }
}
