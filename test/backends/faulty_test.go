package backends

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/reaperd/reaperd/internal/tool/remote"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// fault is a way in which a server misbehaves, whatever it is asked.
type fault struct {
	serve http.HandlerFunc
	// cause is part of the error that it must give. It is empty where the libraries differ.
	cause string
}

func replyWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// echoCredentials puts what the request was signed with wherever a library looks for the text of an error.
func echoCredentials(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("X-Ms-Error-Code", secret)
	w.Header().Set("X-Amzn-Errortype", secret)
	w.Header().Set("X-Amz-Request-Id", secret)
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", secret)
}

func cutOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "1000")
	fmt.Fprint(w, " ")
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
	<-r.Context().Done()
}

var faults = map[string]fault{
	"forbidden":  {serve: echoCredentials, cause: "refused your credentials (HTTP 403"},
	"broken":     {serve: replyWith(http.StatusInternalServerError, secret), cause: "HTTP 500"},
	"not-found":  {serve: replyWith(http.StatusNotFound, "<html>"+secret+"</html>")},
	"web-page":   {serve: replyWith(http.StatusOK, "<html><body>Sign in, "+secret+"</body></html>")},
	"empty-body": {serve: replyWith(http.StatusOK, "")},
	"noise":      {serve: replyWith(http.StatusOK, "\x00\xff{<"+secret)},
	"cut-off":    {serve: cutOff},
}

// A probe asks the service at an address whether a stack is locked, and returns the error of each call.
type probe func(t *testing.T, address string) []error

func probeStore(store *remote.Store, err error) []error {
	if err != nil {
		return []error{err}
	}
	defer store.Close()
	_, listErr := store.List("locks")
	_, _, openErr := store.Open("locks/1.json")
	return []error{listErr, openErr}
}

func s3URL(address string) string {
	return "s3://state?disableSSL=true&endpoint=" + address + "&region=us-east-1&s3ForcePathStyle=true"
}

func azureURL(address string) string {
	return "azblob://state?protocol=http&localemu=true&domain=" + address
}

// pointAt sets the variables of the services whose address is not in their URL.
func pointAt(t *testing.T, address string) {
	t.Setenv("STORAGE_EMULATOR_HOST", address)
	t.Setenv("AWS_ENDPOINT_URL_SSM", "http://"+address)
	t.Setenv("PULUMI_BACKEND_URL", "http://"+address)
	t.Setenv("PULUMI_ACCESS_TOKEN", aliceToken)
}

var probes = map[string]probe{
	"s3": func(t *testing.T, address string) []error {
		return probeStore(remote.OpenBucket(t.Context(), s3URL(address), remote.AWS{}))
	},
	"gcs": func(t *testing.T, _ string) []error {
		return probeStore(remote.OpenBucket(t.Context(), "gs://state", remote.AWS{}))
	},
	"azure": func(t *testing.T, address string) []error {
		return probeStore(remote.OpenBucket(t.Context(), azureURL(address), remote.AWS{}))
	},
	"sst": func(t *testing.T, _ string) []error {
		return probeStore(remote.OpenSSTHome(t.Context(), remote.AWS{}))
	},
	"cloud": func(t *testing.T, address string) []error {
		cloud, err := remote.OpenCloud(t.Context(), "http://"+address)
		must(t, err)
		defer cloud.Close()
		_, err = cloud.Stack(acmeDev)
		return []error{err}
	},
}

func serve(t *testing.T, handler http.HandlerFunc) (address string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// probeAll tries every service side by side. No call may succeed or say "not there", since either would mean "not locked".
func probeAll(t *testing.T, address, cause string) {
	pointAt(t, address)
	var running sync.WaitGroup
	for name, probe := range probes {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				for _, err := range probe(t, address) {
					if err == nil || errors.Is(err, fs.ErrNotExist) {
						t.Fatalf("got %v, which a caller would believe", err)
					}
					assertContains(t, err.Error(), cause)
					assertNoSecret(t, err.Error())
				}
			})
		})
	}
	running.Wait()
}

func TestAFaultyBackendIsNeverBelieved(t *testing.T) {
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) { probeAll(t, serve(t, fault.serve), fault.cause) })
	}
	t.Run("refused", func(t *testing.T) { probeAll(t, h.UnusedAddress(), "refused the connection") })
	t.Run("hangs", func(t *testing.T) { probeAll(t, serve(t, hang), remote.ErrTimeout.Error()) })
}

func listS3(t *testing.T, handler http.HandlerFunc) ([]remote.Object, error) {
	store, err := remote.OpenBucket(t.Context(), s3URL(serve(t, handler)), remote.AWS{})
	must(t, err)
	defer store.Close()
	return store.List("locks")
}

// listingPage is S3's answer with that many keys. It has a next page unless next is empty.
func listingPage(keys int, next string) string {
	entry := "<Contents><Key>locks/1.json</Key><LastModified>2026-01-02T03:04:05Z</LastModified></Contents>"
	return fmt.Sprintf("<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%s</NextContinuationToken>%s</ListBucketResult>",
		next != "", next, strings.Repeat(entry, keys))
}

func TestAListingIsReadToItsLastPage(t *testing.T) {
	pages := map[string]string{"": listingPage(1, "empty"), "empty": listingPage(0, "last"), "last": listingPage(2, "")}
	objects, err := listS3(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, pages[r.FormValue("continuation-token")])
	})
	if len(objects) != 3 {
		t.Errorf("got %v and %v", objects, err)
	}
}

func TestAListingThatNeverEndsOrLacksAPartIsAnError(t *testing.T) {
	for name, page := range map[string]string{
		"endless":             listingPage(1000, "more"),
		"no way to the rest":  "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
		"a key has no date":   "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>locks/1</Key></Contents></ListBucketResult>",
		"a key of some other": strings.ReplaceAll(listingPage(1, ""), "locks/", "stacks/"),
	} {
		if objects, err := listS3(t, replyWith(http.StatusOK, page)); err == nil {
			t.Errorf("%s: got %d keys", name, len(objects))
		}
	}
}

func TestAStateThatIsCutOffIsAnError(t *testing.T) {
	store, err := remote.OpenBucket(t.Context(), s3URL(serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("Last-Modified", "Fri, 02 Jan 2026 03:04:05 GMT")
		cutOff(w, r)
	})), remote.AWS{})
	must(t, err)
	defer store.Close()
	state, _, err := store.Open("state.json")
	must(t, err)
	_, err = io.ReadAll(state)
	assertContains(t, fmt.Sprint(err), "cut off")
}

// The lock changes hands between the program's own comparison and its delete, so only the service can notice.
func TestADeleteIsConditional(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"dead"`)
		w.Header().Set("Last-Modified", "Fri, 02 Jan 2026 03:04:05 GMT")
		w.Header().Set("X-Ms-Creation-Time", "Fri, 02 Jan 2026 03:04:05 GMT")
		switch {
		case r.Method != http.MethodDelete:
		case r.Header.Get("If-Match") == `"dead"`:
			w.WriteHeader(http.StatusPreconditionFailed)
		default:
			t.Errorf("%s was deleted without a condition", r.URL.Path)
		}
	})
	for _, url := range []string{s3URL(address), azureURL(address)} {
		store, err := remote.OpenBucket(t.Context(), url, remote.AWS{})
		must(t, err)
		lock, err := store.Stat("lock.json")
		must(t, err)
		assertIs(t, store.Delete(lock), remote.ErrChanged)
		must(t, store.Close())
	}
}
