package main

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

var (
	errNotInCloud  = &wire.Failure{Kind: wire.NotFound, Message: "Pulumi Cloud has no such stack or update, or does not show it to you"}
	errUpdateEnded = &wire.Failure{Kind: wire.Changed, Message: "the update has already finished"}
)

// cloud makes REST calls to Pulumi Cloud.
type cloud struct {
	address string
	// tokens were all issued for this backend. The first is dropped if the service refuses it.
	tokens []string
	client *http.Client
}

func openCloud(address string) (*cloud, error) {
	address, err := remote.CleanURL(address)
	if err != nil || remote.KindOf(address) != remote.KindCloud || strings.Contains(address, "?") {
		return nil, failure("the backend's URL is not that of a Pulumi Cloud")
	}
	login := readLogin()
	tokens, err := login.tokensFor(address)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: login.accountFor(address).Insecure},
		},
		// A redirect could carry the token to another service on the same host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &cloud{address: address, tokens: tokens, client: client}, nil
}

func (c *cloud) get(ctx context.Context, path string) (io.ReadCloser, error) {
	return c.call(ctx, http.MethodGet, path)
}

func (c *cloud) post(ctx context.Context, path string) error {
	body, err := c.call(ctx, http.MethodPost, path)
	if httpStatus(err) == http.StatusConflict {
		return errUpdateEnded
	}
	if err != nil {
		return err
	}
	return body.Close()
}

func (c *cloud) call(ctx context.Context, method, path string) (io.ReadCloser, error) {
	if !strings.HasPrefix(path, "/api/") {
		return nil, errUnexpected
	}
	request, err := http.NewRequestWithContext(ctx, method, c.address+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "token "+c.tokens[0])
	request.Header.Set("Accept", "application/vnd.pulumi+8")
	request.Header.Set("User-Agent", "reaperd/"+report.Version())
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	response.Body.Close()
	switch {
	case response.StatusCode == http.StatusUnauthorized && len(c.tokens) > 1:
		c.tokens = c.tokens[1:]
		return c.call(ctx, method, path)
	case response.StatusCode == http.StatusNotFound:
		return nil, errNotInCloud
	}
	return nil, statusError(response.StatusCode)
}
