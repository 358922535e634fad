package sm4d.orm;

import javax.persistence.AttributeConverter;
import sm4d.TextColumn;

/** Stores a String as a record, for JPA 2, as in Spring Boot 2. Extend it for each column. */
public abstract class JavaxConverter implements AttributeConverter<String, byte[]> {
  private final TextColumn column;

  protected JavaxConverter(TextColumn column) {
    this.column = column;
  }

  @Override
  public byte[] convertToDatabaseColumn(String value) {
    return column.encrypt(value);
  }

  @Override
  public String convertToEntityAttribute(byte[] record) {
    return column.decrypt(record);
  }
}
