package backends

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/tool/remote"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestOnlyTheSecondProgramLinksCloudLibraries(t *testing.T) {
	libraries := []string{"gocloud.dev", "github.com/aws/", "github.com/Azure/", "cloud.google.com/", "google.golang.org/api", "google.golang.org/grpc"}
	linkedBy := func(program string) []string {
		build, err := buildinfo.ReadFile(program)
		must(t, err)
		var linked []string
		for _, library := range libraries {
			for _, module := range build.Deps {
				if strings.HasPrefix(module.Path, library) {
					linked = append(linked, library)
					break
				}
			}
		}
		return linked
	}
	if linked := linkedBy(h.Binary()); len(linked) > 0 {
		t.Errorf("reaperd links %v, which would double the daemon's memory", linked)
	}
	if linked := linkedBy(h.RemoteBinary()); !slices.Equal(linked, libraries) {
		t.Errorf("reaperd-remote links only %v, so the list is out of date", linked)
	}
}

func TestMissingCredentialsAreNamed(t *testing.T) {
	nowhere := "endpoint=http://" + h.UnusedAddress() + "&region=us-east-1"
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("GOOGLE_CREDENTIALS", "{"+secret)

	_, noKeys := remote.OpenBucket(t.Context(), "s3://state?"+nowhere, remote.AWS{})
	_, noProfile := remote.OpenBucket(t.Context(), "s3://state?"+nowhere, remote.AWS{Profile: "gone"})
	_, noKeysForSST := remote.OpenSSTHome(t.Context(), remote.AWS{})
	_, noProfileForSST := remote.OpenSSTHome(t.Context(), remote.AWS{Profile: "gone"})
	_, damagedGoogleKey := remote.OpenBucket(t.Context(), "gs://state", remote.AWS{})
	_, noLogin := remote.OpenCloud(t.Context(), "http://"+h.UnusedAddress())
	for _, err := range []error{noKeys, noProfile, noKeysForSST, noProfileForSST, damagedGoogleKey, noLogin} {
		assertIs(t, err, remote.ErrNoCredentials)
		assertNoSecret(t, fmt.Sprint(err))
	}
	assertContains(t, fmt.Sprint(noProfile), "profile")
}

// useCredentialProcess makes the script the only source of AWS credentials.
func useCredentialProcess(t *testing.T, script string) {
	config := filepath.Join(t.TempDir(), "config")
	writeFile(t, config+".sh", script)
	writeFile(t, config, "[profile helper]\ncredential_process = exec sh "+config+".sh\n")
	t.Setenv("AWS_CONFIG_FILE", config)
}

func TestACredentialHelperCannotPrompt(t *testing.T) {
	useCredentialProcess(t, `read code && exit 1; (read code </dev/tty) && exit 1
		echo '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}'`)
	store, err := remote.OpenBucket(t.Context(), "s3://state?profile=helper&region=us-east-1&endpoint=http://"+h.UnusedAddress(), remote.AWS{})
	must(t, err)
	must(t, store.Close())
}

func TestACredentialHelperThatHangsIsEnded(t *testing.T) {
	w := h.New(t)
	useCredentialProcess(t, "echo $$ >"+w.Path("pid")+"; exec sleep 3600")
	_, err := remote.OpenBucket(t.Context(), "s3://state?profile=helper&region=us-east-1&endpoint=http://"+h.UnusedAddress(), remote.AWS{})
	assertIs(t, err, remote.ErrNoCredentials)
	written, err := os.ReadFile(w.Path("pid"))
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(written)))
	must(t, err)
	w.Track(pid, "the credential helper").WaitGone()
}

func TestCancellingEndsACallAtOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	store, err := remote.OpenBucket(ctx, s3URL(serve(t, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		hang(w, r)
	})), remote.AWS{})
	must(t, err)
	defer store.Close()
	_, err = store.List("locks")
	assertIs(t, err, context.Canceled)
}
