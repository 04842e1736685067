package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// sstModulesVariable names the node_modules of an installed .sst/platform. Without it they are installed each time.
const sstModulesVariable = "REAPERD_SST_MODULES"

// Testdata is a path among the programs and SDKs that the real tools run.
func Testdata(elements ...string) string {
	return filepath.Join(Repository(), "test", "scenario", "testdata", filepath.Join(elements...))
}

// InstallSDKs installs the npm packages of these folders of testdata/sdk. It is for a [Before] step.
func InstallSDKs(names ...string) error {
	for _, name := range names {
		if err := installPackages(Testdata("sdk", name)); err != nil {
			return err
		}
	}
	return nil
}

// installPackages does nothing if they were installed from the same lock file.
func installPackages(dir string) error {
	// Several packages' tests can start at once.
	turn, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := unix.Flock(int(turn.Fd()), unix.LOCK_EX); err != nil {
		return err
	}

	lock, err := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	if err != nil {
		return err
	}
	stamp := filepath.Join(dir, "node_modules", ".installed-from")
	if installed, _ := os.ReadFile(stamp); bytes.Equal(installed, lock) {
		return nil
	}
	if err := runInstaller(dir, nil, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"); err != nil {
		return err
	}
	return os.WriteFile(stamp, lock, 0o644)
}

func runInstaller(dir string, env []string, name string, args ...string) error {
	command := exec.Command(name, args...)
	command.Dir = dir
	command.Env = env
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%v in %s: %w\n%s", command.Args, dir, err, output)
	}
	return nil
}

// OfflineSST is an environment that keeps sst from every download and every report.
func OfflineSST(home string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CONFIG_HOME=" + filepath.Join(home, ".config"), "USER=test", "TERM=xterm",
		"SST_STAGE=dev", "SST_SKIP_DEPENDENCY_CHECK=1", "SST_TELEMETRY_DISABLED=1", "SST_SKIP_APPSYNC=1", "SST_BUN_PATH=/usr/bin/true",
		"PULUMI_HOME=" + filepath.Join(home, ".pulumi"), // sst sets its own for the CLI that it starts
		"PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
	}
}

func sstTemplate(path string) string { return filepath.Join(Root(), "sst", path) }

// InstallSSTPlatform has sst unpack its platform into an app with no provider, and gives that its packages. It is a [Before]
// step, and does nothing unless both sst and pulumi are on PATH.
func InstallSSTPlatform() error {
	for _, program := range []string{"sst", "pulumi"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil
		}
	}
	app, platform := sstTemplate(""), sstTemplate(".sst/platform")
	if err := os.MkdirAll(app, 0o755); err != nil {
		return err
	}
	config := `export default $config({ app: () => ({ name: "shop", home: "local" }), async run() {} });`
	if err := os.WriteFile(sstTemplate("sst.config.ts"), []byte(config), 0o644); err != nil {
		return err
	}
	if err := runInstaller(app, OfflineSST(app), "sst", "install"); err != nil {
		return err
	}
	if err := os.CopyFS(sstTemplate("bare"), os.DirFS(platform)); err != nil {
		return err
	}
	if modules := os.Getenv(sstModulesVariable); modules != "" {
		return os.Symlink(modules, filepath.Join(platform, "node_modules"))
	}
	return runInstaller(platform, nil, "npm", "install", "--omit=dev", "--ignore-scripts", "--legacy-peer-deps")
}

// FurnishSSTApp copies testdata/sst to a new folder, ready for the real sst, with mock providers. It returns sst's own folder in
// the World's home.
func (w *World) FurnishSSTApp(dir string) (sstFolder string) {
	w.t.Helper()
	sstFolder = filepath.Join(w.Home, ".config/sst")
	if runtime.GOOS == "darwin" {
		sstFolder = filepath.Join(w.Home, "Library/Application Support/sst")
	}
	write := func(path, content string) {
		w.makeDir(filepath.Dir(path))
		w.check(writeFile(path, []byte(content), 0o755))
	}
	modules, err := filepath.EvalSymlinks(sstTemplate(".sst/platform/node_modules"))
	w.check(err)
	w.check(os.CopyFS(dir, os.DirFS(Testdata("sst"))))
	w.check(os.CopyFS(filepath.Join(dir, ".sst/platform"), os.DirFS(sstTemplate("bare"))))
	w.check(os.Symlink(modules, filepath.Join(dir, ".sst/platform/node_modules")))
	write(filepath.Join(dir, "package.json"), `{"private": true, "type": "module"}`)
	write(filepath.Join(dir, ".sst/provider-lock.json"), `[{"name": "aws", "package": "@pulumi/aws", "version": "7.20.0", "alias": "aws"}]`)

	provider, err := os.ReadFile(Testdata("sst", "provider.cjs"))
	w.check(err)
	for name, version := range map[string]string{"aws": "7.20.0", "random": "4.16.6"} {
		write(filepath.Join(sstFolder, "plugins", "resource-"+name+"-v"+version, "pulumi-resource-"+name), "#!/usr/bin/env node\n"+string(provider))
	}
	w.check(os.Symlink(modules, filepath.Join(sstFolder, "plugins/node_modules")))
	cli, err := exec.LookPath("pulumi")
	w.check(err)
	w.check(os.Symlink(filepath.Dir(cli), filepath.Join(sstFolder, "bin")))
	return sstFolder
}
