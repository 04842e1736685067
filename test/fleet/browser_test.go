//go:build linux && root

package fleet

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/reaperd/reaperd/test/internal/harness"
)

var screenshots = flag.String("screenshots", "", "save pictures of the status page in this `folder`")

const windowHeight = 700

// browser is one tab of a headless Chromium.
type browser struct {
	t   *testing.T
	tab context.Context
}

// browse opens the page. The test fails if the page asks another server for anything, throws, or breaks its own
// content policy.
func browse(t *testing.T, w *harness.World, address string) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.UserDataDir(filepath.Join(w.Home, "chromium")), chromedp.Env("HOME="+w.Home),
		chromedp.WSURLReadTimeout(harness.Patience), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(allocator)
	var listeners sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		listeners.Wait()
	})

	messages, requests := chromedp.Console(tab), chromedp.Events(tab, network.RequestWillBeSent)
	listeners.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" {
				t.Errorf("the console says: %v", message)
			}
		}
	})
	listeners.Go(func() {
		for event, err := range requests {
			if err == nil && !strings.Contains(event.Request.URL, w.Address+"/") && !strings.HasPrefix(event.Request.URL, "data:") {
				t.Errorf("the page asked for %s", event.Request.URL)
			}
		}
	})
	b := browser{t: t, tab: tab}
	check(t, chromedp.Do(tab, chromedp.Navigate(address)))
	b.look(1280, "light")
	return b
}

func evaluate[V any](b browser, script string) V {
	b.t.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[V](script))
	check(b.t, err)
	return value
}

// text is what a person sees in the first element that the selector finds; empty if there is none.
func (b browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, "document.querySelector(`"+selector+"`)?.innerText ?? ''")
}

// eventually waits for the condition. If that never holds, it says what the page shows.
func (b browser) eventually(what string, condition func() bool) {
	b.t.Helper()
	deadline := time.Now().Add(harness.Patience)
	for !condition() {
		if time.Now().After(deadline) {
			b.t.Fatalf("timed out waiting for %s; the page shows:\n%s", what, b.text("body"))
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// waitFor waits until the element shows each of the parts.
func (b browser) waitFor(selector string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		b.eventually(selector+" to show "+part, func() bool { return strings.Contains(b.text(selector), part) })
	}
}

// look sets the window's width and the colour scheme.
func (b browser) look(width int64, scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(b.t, err)
	check(b.t, chromedp.Do(b.tab, chromedp.EmulateViewport(width, windowHeight)))
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.tab, actions...))
}

// assert fails the test unless the script gives true.
func (b browser) assert(what, script string) {
	b.t.Helper()
	if !evaluate[bool](b, "Boolean("+script+")") {
		b.t.Errorf("want %s; the page shows:\n%s", what, b.text("body"))
	}
}

func (b browser) saveIfAsked(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
	check(b.t, err)
	check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}
