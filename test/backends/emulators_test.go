//go:build root

package backends

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// installed returns the path of a program that ./install has put in place.
func installed(path string) string { return filepath.Join(h.Repository(), "bin/_backends", path) }

// emulatedBucket is a bucket named "state", with the variables that lead to it.
type emulatedBucket struct {
	url       string
	variables []string
	put       func(key, content string)
}

func startGCS(t *testing.T, w *h.World) emulatedBucket {
	const address = "127.0.0.1:4443"
	startServer(t, w, address, exec.Command(installed("fake-gcs-server"),
		"-scheme=http", "-host=127.0.0.1", "-port=4443", "-public-host="+address, "-backend=memory"))
	post := func(path, body string) {
		response, err := http.Post("http://"+address+path, "application/json", strings.NewReader(body))
		must(t, err)
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Fatalf("POST %s: %s", path, response.Status)
		}
	}
	post("/storage/v1/b", `{"name": "state"}`)
	return emulatedBucket{
		url:       "gs://state?",
		variables: []string{"STORAGE_EMULATOR_HOST=" + address},
		put: func(key, content string) {
			post("/upload/storage/v1/b/state/o?uploadType=media&name="+url.QueryEscape(key), content)
		},
	}
}

func startAzure(t *testing.T, w *h.World) emulatedBucket {
	const address = "127.0.0.1:10000"
	key := base64.StdEncoding.EncodeToString([]byte(secret))
	azurite := exec.Command(installed("azurite/node_modules/.bin/azurite-blob"), "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck")
	azurite.Env = append(w.Environ(), "AZURITE_ACCOUNTS=tester:"+key)
	startServer(t, w, address, azurite)

	credential, err := azblob.NewSharedKeyCredential("tester", key)
	must(t, err)
	client, err := azblob.NewClientWithSharedKeyCredential("http://"+address+"/tester", credential, nil)
	must(t, err)
	_, err = client.CreateContainer(t.Context(), "state", nil)
	must(t, err)
	return emulatedBucket{
		url:       azureURL(address),
		variables: []string{"AZURE_STORAGE_KEY=" + key, "AZURE_STORAGE_SAS_TOKEN="},
		put: func(key, content string) {
			_, err := client.UploadBuffer(t.Context(), "state", key, []byte(content), nil)
			must(t, err)
		},
	}
}

func TestStoreOnGCS(t *testing.T) {
	bucket := startGCS(t, h.New(t))
	setVariables(t, bucket.variables)
	checkStore(t, bucket.url, "state", bucket.put)
}

func TestStoreOnAzure(t *testing.T) {
	bucket := startAzure(t, h.New(t))
	setVariables(t, bucket.variables)
	checkStore(t, bucket.url, "state", bucket.put)
}
