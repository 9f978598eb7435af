// Runs the script in args[0] with the run's variables visible by name, and `execution` to set them.
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic

class BatonflowExecution {
    Map variables
    final Map changed = [:]
    final Binding scope = new Binding()

    String getId() { System.getenv('BATONFLOW_RUN_ID') }

    String getProcessInstanceId() { id }

    String getTenantId() { System.getenv('BATONFLOW_TENANT') }

    def getVariable(String name) { variables.get(name) }

    boolean hasVariable(String name) { variables.containsKey(name) }

    void setVariable(String name, value) {
        variables.put(name, value)
        changed.put(name, value)
        show(name, value)
    }

    void show(String name, value) {
        // println writes to a variable called `out`, if there is one.
        if (!(name in ['out', 'execution'])) scope.setVariable(name, value)
    }
}

def variables = new JsonSlurperClassic().parseText(new File(System.getenv('BATONFLOW_INPUT')).getText('UTF-8'))
def execution = new BatonflowExecution(variables: variables)
System.getenv('BATONFLOW_SECRET_NAMES')?.tokenize(',')?.each { variables.put(it, System.getenv(it)) }
variables.each { name, value -> execution.show(name, value) }
execution.scope.setVariable('execution', execution)

def save = {
    if (execution.changed) new File(System.getenv('BATONFLOW_OUTPUT')).write(JsonOutput.toJson(execution.changed), 'UTF-8')
}
// A hook, so that a script which ends with System.exit(0) keeps what it set.
addShutdownHook {
    try {
        save()
    } catch (Throwable error) {
        System.err.println("A variable cannot be written as JSON: $error")
        Runtime.runtime.halt(1)
    }
}

def configuration = new org.codehaus.groovy.control.CompilerConfiguration(sourceEncoding: 'UTF-8')
new GroovyShell(execution.scope, configuration).run(new File(args[0]), args.drop(1) as String[])
