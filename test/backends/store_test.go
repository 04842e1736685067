//go:build root

package backends

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/tool/remote"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func setVariables(t *testing.T, variables []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func openBucket(t *testing.T, url string) *remote.Store {
	t.Helper()
	store, err := remote.OpenBucket(t.Context(), url, remote.AWS{})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func listedKeys(t *testing.T, store *remote.Store, folder string) []string {
	t.Helper()
	objects, err := store.List(folder)
	must(t, err)
	var keys []string
	for _, object := range objects {
		if object.IsFolder != strings.HasSuffix(object.Key, "/") {
			t.Errorf("listed %+v", object)
		}
		keys = append(keys, object.Key)
	}
	return keys
}

// checkStore holds a service to what a Store promises. The URL has a query, and put writes a whole key to the bucket that it names.
func checkStore(t *testing.T, url, name string, put func(key, content string)) {
	state := strings.Repeat("0123456789", 100_000)
	put("first/second/stacks/dev.json", state)
	put("first/second/locks/dev/dead.json", "dead")
	put("first/second/locks/dev/live.json", "live")
	put("first/second/locks/dev/below/other.json", "other")
	put("first/second/locks/dev2/other.json", "other")
	store := openBucket(t, strings.Replace(url, name+"?", name+"/second?prefix=first/&", 1))

	want := []string{"locks/dev/below/", "locks/dev/dead.json", "locks/dev/live.json"}
	if got := listedKeys(t, store, "locks/dev"); !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
	if got := listedKeys(t, store, "locks/none"); got != nil {
		t.Errorf("listed %q in a folder that does not exist", got)
	}
	body, object, err := store.Open("stacks/dev.json")
	must(t, err)
	content, err := io.ReadAll(body)
	must(t, err)
	if string(content) != state || object.Size != int64(len(state)) || object.Modified.IsZero() {
		t.Errorf("read %d bytes of %+v", len(content), object)
	}
	_, _, err = store.Open("stacks/prod.json")
	assertIs(t, err, fs.ErrNotExist)

	stale, err := store.Stat("locks/dev/live.json")
	must(t, err)
	put("first/second/locks/dev/live.json", "taken again")
	assertIs(t, store.Delete(stale), remote.ErrChanged)
	dead, err := store.Stat("locks/dev/dead.json")
	must(t, err)
	must(t, store.Delete(dead))
	assertIs(t, store.Delete(dead), fs.ErrNotExist)
	want = []string{"locks/dev/below/", "locks/dev/live.json"}
	if got := listedKeys(t, store, "locks/dev"); !slices.Equal(got, want) {
		t.Errorf("%q are left, want %q", got, want)
	}

	for _, err := range probeStore(remote.OpenBucket(t.Context(), strings.Replace(url, name, "mistyped", 1), remote.AWS{})) {
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a bucket that does not exist gave %v, as if it were empty", err)
		}
	}
}

func TestStoreOnS3(t *testing.T) {
	bucket := startS3Server(t).newBucket(t, h.New(t))
	checkStore(t, bucket.url(), bucket.name, bucket.put)
	checkSSTHomeIsWrittenOnlyOverWhatWasRead(t, bucket)

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-"+secret)
	_, err := openBucket(t, bucket.url()).List("locks")
	assertContains(t, fmt.Sprint(err), "refused your credentials", "SignatureDoesNotMatch")
}

func checkSSTHomeIsWrittenOnlyOverWhatWasRead(t *testing.T, bucket s3Bucket) {
	const key = "app/shop/dev.json"
	setVariables(t, bucket.homeVariables(http.NotFound))
	home, err := remote.OpenSSTHome(t.Context(), remote.AWS{Region: "eu-west-1"})
	must(t, err)
	defer home.Close()
	if home.Bucket() != bucket.name {
		t.Errorf("the home is %q", home.Bucket())
	}

	first, err := home.Put(key, []byte(`"first"`), nil)
	must(t, err)
	_, err = home.Put(key, []byte(`"not over the first"`), nil)
	assertIs(t, err, remote.ErrChanged)
	second, err := home.Put(key, []byte(`"second"`), &first)
	must(t, err)
	assertContains(t, bucket.get(key), "second")
	bucket.put(key, `"a teammate's"`)
	_, err = home.Put(key, []byte(`"not over the teammate's"`), &second)
	assertIs(t, err, remote.ErrChanged)
	if got := bucket.get(key); got != `"a teammate's"` {
		t.Errorf("the state is %s", got)
	}

	if _, err := openBucket(t, bucket.url()).Put("new.json", []byte("{}"), nil); err == nil {
		t.Error("a bucket of Pulumi's was written to")
	}
}
