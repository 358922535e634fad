package sm4d.orm;

import jakarta.persistence.AttributeConverter;
import sm4d.TextColumn;

/** Stores a String as a record, for JPA 3, as in Spring Boot 3. Extend it for each column. */
public abstract class JakartaConverter implements AttributeConverter<String, byte[]> {
  private final TextColumn column;

  protected JakartaConverter(TextColumn column) {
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
