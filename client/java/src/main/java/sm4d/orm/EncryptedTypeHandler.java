package sm4d.orm;

import java.sql.CallableStatement;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.apache.ibatis.type.JdbcType;
import org.apache.ibatis.type.TypeHandler;
import sm4d.TextColumn;

/**
 * Stores a String as a record, for MyBatis. Extend it for each column, and name that class as the
 * column's {@code typeHandler}. It is no BaseTypeHandler, which a scan of its package would
 * register for every String.
 */
public abstract class EncryptedTypeHandler implements TypeHandler<String> {
  private final TextColumn column;

  protected EncryptedTypeHandler(TextColumn column) {
    this.column = column;
  }

  @Override
  public void setParameter(PreparedStatement statement, int index, String value, JdbcType type)
      throws SQLException {
    statement.setBytes(index, column.encrypt(value));
  }

  @Override
  public String getResult(ResultSet row, String name) throws SQLException {
    return column.decrypt(row.getBytes(name));
  }

  @Override
  public String getResult(ResultSet row, int index) throws SQLException {
    return column.decrypt(row.getBytes(index));
  }

  @Override
  public String getResult(CallableStatement statement, int index) throws SQLException {
    return column.decrypt(statement.getBytes(index));
  }
}
