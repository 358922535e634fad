import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;

import jakarta.persistence.Convert;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import java.util.UUID;
import org.apache.ibatis.annotations.Insert;
import org.apache.ibatis.annotations.Param;
import org.apache.ibatis.annotations.Result;
import org.apache.ibatis.annotations.Select;
import org.apache.ibatis.annotations.Update;
import org.apache.ibatis.datasource.unpooled.UnpooledDataSource;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.Configuration;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactoryBuilder;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.junit.Test;
import sm4d.Client;
import sm4d.TextColumn;
import sm4d.orm.EncryptedTypeHandler;
import sm4d.orm.JakartaConverter;
import sm4d.orm.JavaxConverter;
import sm4d.v1.Keys.Purpose;

/** MyBatis and Hibernate, on H2. */
public class OrmTest {
  private static final Client CLIENT = Client.builder().build();
  private static final TextColumn PHONES =
      CLIENT.column(
          CLIENT.keys().create("k" + UUID.randomUUID(), Purpose.PURPOSE_AEAD).getName(), "phone");
  private static final String[] VALUES = {"13800138000", "", "电话", null};

  public static class PhoneHandler extends EncryptedTypeHandler {
    public PhoneHandler() {
      super(PHONES);
    }
  }

  public static class PhoneConverter extends JakartaConverter {
    public PhoneConverter() {
      super(PHONES);
    }
  }

  @Entity(name = "person")
  public static class Person {
    @Id int id;

    @Convert(converter = PhoneConverter.class)
    String phone;
  }

  public interface People {
    @Update("CREATE TABLE people (id int, phone varbinary)")
    void create();

    @Insert("INSERT INTO people VALUES (#{id}, #{phone, typeHandler=OrmTest$PhoneHandler})")
    void add(@Param("id") int id, @Param("phone") String phone);

    @Select("SELECT id, phone FROM people WHERE id = #{id}")
    @Result(column = "phone", property = "phone", typeHandler = PhoneHandler.class)
    Person get(int id);

    @Select("SELECT phone FROM people WHERE id = #{id}")
    Object stored(int id);
  }

  @Test
  public void myBatis() {
    UnpooledDataSource source = new UnpooledDataSource("org.h2.Driver", "jdbc:h2:mem:a", "", "");
    Configuration settings =
        new Configuration(new Environment("test", new JdbcTransactionFactory(), source));
    settings.addMapper(People.class);
    try (SqlSession session = new SqlSessionFactoryBuilder().build(settings).openSession()) {
      People people = session.getMapper(People.class);
      people.create();
      for (int id = 0; id < VALUES.length; id++) {
        people.add(id, VALUES[id]);
        assertEquals(VALUES[id], people.get(id).phone);
        assertEquals(VALUES[id], PHONES.decrypt((byte[]) people.stored(id)));
      }
      assertNull(people.stored(3));
    }
  }

  @Test
  public void jpa() {
    org.hibernate.cfg.Configuration settings =
        new org.hibernate.cfg.Configuration()
            .addAnnotatedClass(Person.class)
            .setProperty("hibernate.connection.url", "jdbc:h2:mem:b")
            .setProperty("hibernate.hbm2ddl.auto", "create");
    try (SessionFactory factory = settings.buildSessionFactory();
        Session session = factory.openSession()) {
      session.beginTransaction();
      for (int id = 0; id < VALUES.length; id++) {
        Person person = new Person();
        person.id = id;
        person.phone = VALUES[id];
        session.persist(person);
        session.flush();
        session.clear();
        assertEquals(VALUES[id], session.find(Person.class, id).phone);
        Object stored =
            session.createNativeQuery("SELECT phone FROM person WHERE id = " + id).uniqueResult();
        assertEquals(
            VALUES[id], new JavaxConverter(PHONES) {}.convertToEntityAttribute((byte[]) stored));
      }
    }
  }
}
