package action

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// The harness's stand-ins wait for a test's commands. A workflow needs a `pulumi` that runs by itself. It talks to the test
// through these files in its working directory.
const (
	pidsFile    = "pids"
	signalsFile = "signals"
	finishFile  = "finish"
	// migrationFile is a script that it starts, if there is one.
	migrationFile = "migrate.sh"
	lockFile      = ".pulumi/locks/organization/shop/dev/5f0c.json"

	pluginVariable = "STAND_IN_PLUGIN"
	// cancelTicks is how long the step in flight takes after a signal.
	cancelTicks = 50
	lastWords   = "the step in flight has finished"
)

func runIfStandIn() {
	switch {
	case os.Getenv(pluginVariable) != "":
		time.Sleep(time.Hour)
	case filepath.Base(os.Args[0]) == "pulumi":
		os.Exit(runCLI())
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// runCLI does as the real one: it locks, prints as it goes and so dies of SIGPIPE, and finishes its step after a signal.
func runCLI() (status int) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	signalLog, err := os.Create(signalsFile)
	check(err)
	engine, err := net.Listen("tcp", h.AnyPort)
	check(err)
	defer engine.Close()

	host, err := os.Hostname()
	check(err)
	check(os.MkdirAll(filepath.Dir(lockFile), 0o755))
	lock := fmt.Sprintf(`{"pid":%d,"username":"test","hostname":%q,"timestamp":%q}`, os.Getpid(), host, time.Now().Format(time.RFC3339Nano))
	check(os.WriteFile(lockFile, []byte(lock), 0o644))

	address := engine.Addr().String()
	program := startPlugin(h.ProgramArgv(address, address))
	defer func() { _ = program.Kill() }()
	provider := startPlugin([]string{"pulumi-resource-aws", address})
	defer func() { _ = provider.Kill() }()
	if _, err := os.Stat(migrationFile); err == nil {
		check(exec.Command("sh", migrationFile).Start())
	}
	check(os.WriteFile(pidsFile, fmt.Appendln(nil, os.Getpid(), program.Pid, provider.Pid), 0o644))

	for ticksLeft := -1; ticksLeft != 0; ticksLeft-- {
		select {
		case received := <-signals:
			fmt.Fprintln(signalLog, unix.SignalName(received.(syscall.Signal)))
			fmt.Println("^C received; cancelling.")
			ticksLeft = cancelTicks
			status = 1
		case <-time.After(100 * time.Millisecond):
			fmt.Println("creating...")
		}
		if _, err := os.Stat(finishFile); err == nil {
			break
		}
	}
	fmt.Println(lastWords)
	check(os.Remove(lockFile))
	return status
}

func startPlugin(args []string) *os.Process {
	self, err := os.Executable()
	check(err)
	plugin := &exec.Cmd{Path: self, Args: args, Env: append(os.Environ(), pluginVariable+"=1"), SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	_, err = plugin.StdinPipe()
	check(err)
	_, err = plugin.StdoutPipe()
	check(err)
	_, err = plugin.StderrPipe()
	check(err)
	check(plugin.Start())
	plugins = append(plugins, plugin)
	return plugin.Process
}

// plugins keeps the pipes from the garbage collector, which would close them.
var plugins []*exec.Cmd
