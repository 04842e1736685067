package updates

import (
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// attachVariables make the engine use a plugin that a person started, and that may be anywhere.
var attachVariables = []string{"PULUMI_DEBUG_PROVIDERS", "PULUMI_DEBUG_LANGUAGES"}

// ExecVariable is in the environment of all that `reaperd exec` runs.
const ExecVariable = "REAPERD_EXEC"

// IsExec recognises `reaperd exec` by its arguments. That is needed where sudo or a task runner has cleared
// ExecVariable.
func IsExec(args []string) bool {
	return len(args) > 1 && strings.HasPrefix(filepath.Base(args[0]), "reaperd") && slices.Contains(args, "exec")
}

// launch is what the CLI's command line and environment say. They are read once.
type launch struct {
	launchRead bool
	image      uint64
	// inlinePort is where an Automation API app serves its inline program.
	inlinePort uint16
	attachedBy string
	mayAsk     bool
	// underExec means that it runs under `reaperd exec`, which may send it a SIGINT that this state folder has no
	// record of.
	underExec bool
}

func (a *assessment) readLaunch() {
	if a.launchRead && a.image == a.CLI.Image {
		return
	}
	args, err := a.Args(a.CLI.PID)
	env, envErr := a.Env(a.CLI.PID, append(slices.Clip(attachVariables), ExecVariable))
	if err == nil {
		err = envErr
	}
	if err != nil {
		if a.unread == nil {
			a.unread = err
		}
		return
	}
	a.launch = launch{launchRead: true, image: a.CLI.Image, mayAsk: a.Run.Operation != "preview" && a.Run.Operation != "watch"}
	a.underExec = env[ExecVariable] != ""
	for above := range a.CLI.Ancestors() {
		theirs, _ := a.Args(above.PID)
		a.underExec = a.underExec || IsExec(theirs)
	}
	for _, name := range attachVariables {
		if env[name] != "" {
			a.attachedBy = name
		}
	}
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if name == "--client" {
			_, text, _ := net.SplitHostPort(value)
			port, _ := strconv.ParseUint(text, 10, 16) // the CLI fails at once on what is no address
			a.inlinePort = uint16(port)
		}
		a.mayAsk = a.mayAsk && !slices.Contains([]string{"--yes", "-y", "--non-interactive"}, name)
	}
}
