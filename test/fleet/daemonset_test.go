//go:build linux && root

package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/test/internal/harness"
)

type pod struct {
	HostPID     bool `yaml:"hostPID"`
	HostNetwork bool `yaml:"hostNetwork"`
	Containers  []container
	Volumes     []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
}

type container struct {
	Args  []string
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Security struct {
		Capabilities struct{ Add, Drop []string }
	} `yaml:"securityContext"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Mounts    []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// address is where a named port is, within the pod.
func (c container) address(t *testing.T, name string) string {
	t.Helper()
	for _, port := range c.Ports {
		if port.Name == name {
			return "http://127.0.0.1:" + strconv.Itoa(port.Number)
		}
	}
	t.Fatalf("the container has no port %q", name)
	return ""
}

// runningPod is the DaemonSet's pod, under bubblewrap in place of a container engine.
type runningPod struct {
	*harness.Daemon
	t          *testing.T
	world      *harness.World
	container  container
	entrypoint []string // the command that runs reaperd in a container like the pod's
}

// startPod gives reaperd what the manifests and the Containerfile give it and no more, less one capability if named:
// an empty read-only root, the volumes, no new privileges, and a network of its own. The tests' PID namespace is the node.
func startPod(t *testing.T, w *harness.World, jobUser uint32, without string) runningPod {
	t.Helper()
	_, manifests := render(t, w)
	spec, config := manifests["DaemonSet"].Spec.Template.Spec, manifests["ConfigMap"]
	c := spec.Containers[0]
	if !spec.HostPID || spec.HostNetwork || !slices.Equal(c.Security.Capabilities.Drop, []string{"ALL"}) {
		t.Fatalf("this is not the pod that the test reproduces: %+v", spec)
	}
	image := regexp.MustCompile(`(?ms)^FROM scratch\nCOPY \S+ \S+ (\S+)$.*^ENTRYPOINT \["(\S+)"\]$`).
		FindStringSubmatch(read(t, "deploy/kubernetes/Containerfile"))
	if image == nil {
		t.Fatal("this is not the image that the test reproduces")
	}

	command := []string{
		"bwrap", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--clearenv", "--chdir", "/", "--cap-drop", "ALL",
		"--ro-bind", harness.Binary(), image[1], "--proc", "/proc", "--dev", "/dev",
	}
	for _, capability := range c.Security.Capabilities.Add {
		if capability != without {
			command = append(command, "--cap-add", "CAP_"+capability)
		}
	}
	for _, variable := range c.Env {
		command = append(command, "--setenv", variable.Name, variable.Value)
	}
	for _, mount := range c.Mounts {
		bind := "--bind"
		if mount.ReadOnly {
			bind = "--ro-bind"
		}
		command = append(command, bind, filepath.Join(w.Home, mount.Name), mount.Path)
	}
	for _, volume := range spec.Volumes {
		dir := filepath.Join(w.Home, volume.Name)
		check(t, os.Mkdir(dir, 0o755))
		if volume.ConfigMap.Name != config.Metadata.Name {
			continue
		}
		for name, text := range config.Data {
			// By user, since reading a path would itself need a capability.
			text += fmt.Sprintf("only: [{user: '%d'}]\ninterval: 100ms\ngrace: 300ms\nrules: [{name: pulumi-provider, grace: 300ms}]\n", jobUser)
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		}
	}
	command = append(command, "--remount-ro", "/", image[2])

	p := runningPod{t: t, world: w, container: c, entrypoint: command}
	p.Daemon = w.Launch(exec.Command(command[0], slices.Concat(command[1:], c.Args)...))
	w.Eventually("reaperd to start in its pod", func() bool { return len(p.Descendants()) > 0 || !p.Alive() })
	if !p.Alive() {
		t.Fatal("the pod did not start")
	}
	p.Process = p.Descendants()[0]
	w.Eventually("the pod to be ready", func() bool { return p.curl(c.Readiness.Get.Port, c.Readiness.Get.Path).Code == 0 })
	return p
}

// curl asks for a route from within the pod's network.
func (p runningPod) curl(port, route string) harness.Result {
	p.t.Helper()
	return p.world.RunCommand(exec.Command("nsenter", "--net", "--target", p.Arg(),
		"curl", "--disable", "--noproxy", "*", "--silent", "--show-error", "--fail", p.container.address(p.t, port)+route))
}

// exec runs a command of reaperd as `kubectl exec` would, and returns its output.
func (p runningPod) exec(args ...string) string {
	p.t.Helper()
	return run(p.t, p.world, "", p.entrypoint[0], slices.Concat(p.entrypoint[1:], args)...)
}

// startJob starts a runner's pod, with PID and network namespaces of its own. Another user runs two updates in it,
// of which one has crashed.
func startJob(t *testing.T, w *harness.World, user uint32) (live, crashed *harness.Update) {
	t.Helper()
	job := w.Start(harness.Spec{Argv: []string{"runner"}, Container: true})
	spec := harness.UpdateSpec{Parent: job, Provider: true, CLI: harness.Spec{UID: user}}
	live, crashed = w.StartUpdate(spec), w.StartUpdate(spec)
	crashed.Crash(harness.EngineAndHost)
	return live, crashed
}

func TestThePodEndsAnOrphanInAnotherPodAndSparesItsLiveUpdate(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const user = 54321
	live, crashed := startJob(t, w, user)
	p := startPod(t, w, user, "")
	for _, kind := range []string{"pid", "net"} {
		own, err := os.Readlink("/proc/" + p.Arg() + "/ns/" + kind)
		check(t, err)
		if job, err := os.Readlink("/proc/" + live.Program.Arg() + "/ns/" + kind); err != nil || job == own {
			t.Fatalf("reaperd is in %s, and the job in %s (%v)", own, job, err)
		}
	}
	status, err := os.ReadFile("/proc/" + p.Arg() + "/status")
	check(t, err)
	// Bits 2, 5 and 19: DAC_READ_SEARCH, KILL and SYS_PTRACE.
	if !strings.Contains(string(status), "CapEff:\t0000000000080024\n") {
		t.Fatalf("other capabilities than the three:\n%s", status)
	}

	crashed.WaitGone()
	crashed.Program.AssertSignals("SIGTERM")
	port := p.container.Liveness.Get.Port
	w.Eventually("the metrics to count the program", func() bool {
		return strings.Contains(p.curl(port, "/metrics").Stdout, `reaperd_reaped_total{rule="pulumi-node-program",signal="SIGTERM"} 1`+"\n")
	})
	if entry := live.Program.In(harness.Decode[report.Status](t, p.exec("status", "--json"))); entry.Verdict != "live" {
		t.Errorf("the live program: %+v", entry)
	}
	if history := p.exec("history", "--json"); !strings.Contains(history, `"pid":`+crashed.Program.Arg()+",") {
		t.Errorf("the history lacks the program: %s", history)
	}
	if result := p.curl(port, p.container.Liveness.Get.Path); result.Code != 0 {
		t.Errorf("the liveness probe: %v", result)
	}
	if result := p.curl(port, "/status"); !strings.Contains(result.Stderr, "403") {
		t.Errorf("the status is open to the cluster: %v", result)
	}
	live.AssertUntouched()
}

func TestThePodNeedsEachOfItsCapabilities(t *testing.T) {
	t.Parallel()
	_, manifests := render(t, harness.New(t))
	for _, capability := range manifests["DaemonSet"].Spec.Template.Spec.Containers[0].Security.Capabilities.Add {
		t.Run(capability, func(t *testing.T) {
			w := harness.New(t)
			const user = 54322
			live, crashed := startJob(t, w, user)
			p := startPod(t, w, user, capability)
			w.Eventually("reaperd to give up on the program", func() bool {
				entry := crashed.Program.In(harness.Decode[report.Status](t, p.exec("status", "--json")))
				failed := entry.Countdown != nil && entry.Countdown.Phase == report.PhaseFailed
				return failed || entry.Verdict == "unknown"
			})
			crashed.AssertUntouched()
			live.AssertUntouched()
		})
	}
}
