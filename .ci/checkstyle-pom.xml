<?xml version="1.0" encoding="UTF-8"?>
<!-- Runs Checkstyle on all the Java in the checkout. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>sm4d</groupId>
  <artifactId>lint</artifactId>
  <version>1</version>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <sourceDirectories>
            <folder>../bench</folder>
            <folder>../client</folder>
            <folder>../examples</folder>
            <folder>../tests</folder>
          </sourceDirectories>
          <excludes>**/target/**</excludes>
          <inputEncoding>UTF-8</inputEncoding>
          <checkstyleRules>
            <module name="Checker">
              <module name="TreeWalker">
                <module name="AvoidStarImport"/>
                <module name="ConstantName"/>
                <module name="EmptyCatchBlock"/>
                <module name="EmptyStatement"/>
                <module name="EqualsHashCode"/>
                <module name="FallThrough"/>
                <module name="MemberName"/>
                <module name="MethodName"/>
                <module name="MissingSwitchDefault"/>
                <module name="NeedBraces"/>
                <module name="NoFinalizer"/>
                <module name="SimplifyBooleanExpression"/>
                <module name="StringLiteralEquality"/>
                <module name="UnusedImports"/>
                <module name="UnusedLocalVariable"/>
              </module>
            </module>
          </checkstyleRules>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
