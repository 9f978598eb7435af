// Runs the script in args[0] with the run's variables visible by name, and `execution` to set them.
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import java.time.*
import java.time.format.DateTimeFormatter
import java.time.temporal.TemporalAccessor
import java.time.temporal.TemporalAmount

// Turns Java values into those that JSON holds.
class BatonflowValues {
    static final int MAX_DEPTH = 64
    static final List KEPT_AS_TEXT = [
        CharSequence, Character, TemporalAccessor, TemporalAmount, ZoneId,
        File, java.nio.file.Path, URL, URI, UUID, Currency, Locale,
    ]

    static Map plainVariables(Map variables) {
        variables.collectEntries { name, value -> [(name): plain(name, value, 0)] }
    }

    static plain(String name, value, int depth) {
        def refuse = { cause -> throw new IllegalArgumentException("the variable '$name' cannot be kept: $cause") }
        def inner = { item -> plain(name, item, depth + 1) }
        if (depth > MAX_DEPTH) refuse('it contains itself, or is nested too deeply')
        if (value == null || value instanceof Boolean) return value
        if (value instanceof Number) {
            def text = value.toString()
            return text.isBigDecimal() ? new BigDecimal(text) : refuse("$text is not a number")
        }
        if (value instanceof Enum) return value.name()
        if (value instanceof Date || value instanceof Calendar) return inner(asJavaTime(value))
        // toString() would leave out seconds that are zero.
        if (value instanceof LocalTime) return value.format(DateTimeFormatter.ISO_LOCAL_TIME)
        if (value instanceof LocalDateTime) return value.format(DateTimeFormatter.ISO_LOCAL_DATE_TIME)
        if (value instanceof ZonedDateTime || value instanceof OffsetDateTime) {
            return value.format(DateTimeFormatter.ISO_OFFSET_DATE_TIME)
        }
        if (KEPT_AS_TEXT.any { it.isInstance(value) }) return value.toString()
        if (value instanceof byte[]) return value.encodeBase64().toString()
        if (value instanceof Optional) return inner(value.orElse(null))
        if (value instanceof Map) {
            def map = [:]
            for (entry in value.entrySet()) map.put(String.valueOf((Object) inner(entry.key)), inner(entry.value))
            return map.size() == value.size() ? map : refuse('two of its keys are the same as text')
        }
        def type = value.getClass()
        if (value instanceof Collection || type.isArray()) {
            def list = []
            for (item in value) list.add(inner(item))
            return list
        }
        if (value instanceof Expando) return inner(value.getProperties())
        if (type.classLoader instanceof GroovyClassLoader && !(value instanceof Closure)) { // the script's own class
            return inner(value.getProperties().findAll { it.key != 'class' })
        }
        refuse("it holds a ${type.name}. Use text, a number, a date, a list or a map")
    }

    // In this host's zone, as Groovy shows it. In UTC, midnight could fall on the day before.
    static asJavaTime(value) {
        if (value instanceof java.sql.Date) return value.toLocalDate()
        if (value instanceof java.sql.Time) return value.toLocalTime()
        if (value instanceof java.sql.Timestamp) return value.toLocalDateTime()
        value.toInstant().atZone(value instanceof Calendar ? value.timeZone.toZoneId() : ZoneId.systemDefault())
    }
}

class BatonflowExecution {
    final Map visible = [:]
    final Map changed = [:]
    final Map locals = [:]
    final Binding scope = new Binding()

    String getId() { System.getenv('BATONFLOW_RUN_ID') }

    String getProcessInstanceId() { id }

    String getTenantId() { System.getenv('BATONFLOW_TENANT') }

    Map getVariables() { visible }

    def getVariable(String name) { visible.get(name) }

    boolean hasVariable(String name) { visible.containsKey(name) }

    // As in Camunda, a name that was made local stays so.
    void setVariable(String name, value) { keep(locals.containsKey(name) ? locals : changed, name, value) }

    void setVariables(Map values) { values.each { name, value -> setVariable(name.toString(), value) } }

    // An input, or an earlier script's local, arrives among the variables.
    Map getVariablesLocal() { visible }

    def getVariableLocal(String name) { getVariable(name) }

    boolean hasVariableLocal(String name) { hasVariable(name) }

    void setVariableLocal(String name, value) { keep(locals, name, value) }

    void setVariablesLocal(Map values) { values.each { name, value -> setVariableLocal(name.toString(), value) } }

    private void keep(Map place, String name, value) {
        BatonflowValues.plain(name, value, 0) // fails on this line, before the script does any more
        place.put(name, value)
        show(name, value)
    }

    void show(String name, value) {
        visible.put(name, value)
        // println writes to a variable called `out`, if there is one.
        if (!(name in ['out', 'execution'])) scope.setVariable(name, value)
    }
}

def execution = new BatonflowExecution()
def input = new File(System.getenv('BATONFLOW_INPUT')).getText('UTF-8')
for (entry in new JsonSlurperClassic().parseText(input).entrySet()) execution.show(entry.key, entry.value)
System.getenv('BATONFLOW_SECRET_NAMES')?.tokenize(',')?.each { execution.show(it, System.getenv(it)) }
execution.scope.setVariable('execution', execution)

// A hook, so that a script which ends with System.exit(0) keeps what it set.
addShutdownHook {
    try {
        def set = [execution.changed, execution.locals]
        if (set.any()) {
            def json = JsonOutput.toJson(set.collect { BatonflowValues.plainVariables(it) })
            new File(System.getenv('BATONFLOW_OUTPUT') + '_execution').write(json, 'UTF-8')
        }
    } catch (Throwable error) {
        System.err.println(error.message ?: error)
        Runtime.runtime.halt(1)
    }
}

def configuration = new org.codehaus.groovy.control.CompilerConfiguration(sourceEncoding: 'UTF-8')
new GroovyShell(execution.scope, configuration).run(new File(args[0]), args.drop(1) as String[])
