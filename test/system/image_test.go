//go:build linux && root

package system

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// procps is left out, so that a unit which needs /bin/kill fails here as it would on a minimal server.
const imagePackages = "systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,sudo,rpm"

// image is a minimal root of the host's own release, so that the stand-ins find their C library in it.
// It is made once and kept in the user's cache. Containers see it through an overlay and never change it.
var image = sync.OnceValues(func() (string, error) {
	release, err := onHost("", nil, "sh", "-c", `. /etc/os-release && echo "$VERSION_CODENAME"`)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	recipe := sha256.Sum256([]byte(imagePackages))
	root := filepath.Join(cache, "reaperd-test", fmt.Sprintf("%s-%x", release, recipe[:4]))
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}
	return root, bootstrap(release, root)
})

func bootstrap(release, root string) error {
	mirrors, err := onHost("", nil, "apt-get", "indextargets", "--format", "$(REPO_URI) $(COMPONENT)", "Release: "+release, "Identifier: Packages")
	if err != nil {
		return err
	}
	fields := strings.Fields(mirrors)
	if len(fields) == 0 {
		return fmt.Errorf("apt knows no mirror of %s: run `apt-get update`", release)
	}
	components := "main"
	if strings.Contains(mirrors, " universe") { // where Ubuntu keeps rpm
		components += ",universe"
	}
	if err := os.MkdirAll(filepath.Dir(root), 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(root), "partial-")
	if err != nil {
		return err
	}
	// In a mount namespace of its own, so that no mount of debootstrap's can outlive it.
	_, err = onHost("", nil, "unshare", "--mount", "sh", "-c", `umask 022 && chmod 755 "$0" && exec "$@"`, partial,
		"debootstrap", "--variant=minbase", "--components="+components, "--include="+imagePackages, release, partial, fields[0])
	if err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, root)
}
