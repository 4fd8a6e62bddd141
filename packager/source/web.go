package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// web downloads files, and decides which login each request may carry.
type web struct {
	client *http.Client
	// logins are by host. Beyond home, they are sent only over TLS.
	logins map[string]oci.Login
	// home is the address that the user gave, and login goes to its origin alone
	// unless everywhere is set.
	home       *url.URL
	login      oci.Login
	everywhere bool
}

// parseURL keeps the address, which may hold a password, out of its error.
func parseURL(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || transport.CheckAddress(address) != nil {
		return nil, errors.New("the URL is not valid; write https://HOST/PATH, and percent-encode special characters")
	}
	return parsed, nil
}

// shown returns a URL without its login and query.
func shown(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// at returns the downloader for an address that the user gave.
func (w web) at(home *url.URL, stored oci.Login) *web {
	w.home, w.login = home, stored
	if login, ok := w.logins[home.Host]; ok {
		w.login = login
	}
	if home.User != nil {
		password, _ := home.User.Password()
		w.login = oci.Login{Username: home.User.Username(), Password: password}
	}
	return &w
}

func (w *web) loginFor(u *url.URL) oci.Login {
	if transport.SameOrigin(w.home, u) {
		return w.login
	}
	if login, ok := w.logins[u.Host]; ok && u.Scheme == "https" {
		return login
	}
	if w.everywhere && (u.Scheme == "https" || w.home.Scheme != "https") {
		return w.login
	}
	return oci.Login{}
}

func (w *web) get(ctx context.Context, u *url.URL, body transport.Body) ([]byte, error) {
	req, err := http.NewRequestWithContext(transport.WithBody(ctx, body), http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, transport.Explain(err)
	}
	if login := w.loginFor(u); login != (oci.Login{}) {
		req.SetBasicAuth(login.Username, login.Password)
	}
	if body.Consume == nil {
		// This is what Helm sends. GitHub's API, for one, answers anything else with a description of the file.
		req.Header.Set("Accept", "application/gzip,application/octet-stream")
		// Some servers label an archive as gzip-encoded, and net/http would unpack it.
		req.Header.Set("Accept-Encoding", "identity")
	}
	resp, err := w.client.Do(req)
	if err != nil {
		return nil, transport.Explain(err)
	}
	defer resp.Body.Close()

	switch resp.StatusCode {
	case http.StatusOK:
		return transport.ReadAll(resp)
	case http.StatusNotFound, http.StatusGone:
		return nil, fmt.Errorf("%s: %w", shown(u), ErrNotFound)
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, w.denied(u, resp)
	}
	return nil, fmt.Errorf("%s: %s", shown(u), transport.StatusText(resp.StatusCode))
}

func (w *web) denied(u *url.URL, resp *http.Response) error {
	refused := resp.Request
	denied := &oci.DeniedError{Host: refused.URL.Host, Target: shown(u), Reason: transport.StatusText(resp.StatusCode)}
	switch {
	case refused.Header.Get("Authorization") != "":
		denied.Advice = "check the user name and password"
	case !transport.SameOrigin(w.home, refused.URL):
		denied.Advice = "a login for " + w.home.Host + " does not follow to " + shown(refused.URL)
	default:
		denied.Advice = "check the address, and store the login with `helm repo add`"
		denied.Anonymous = true
	}
	return denied
}

// chart returns a listing whose archive is at u, with its provenance beside it.
func (w *web) chart(u *url.URL, label string) Listing {
	provenance := *u
	provenance.Path += ".prov"
	if provenance.RawPath != "" {
		provenance.RawPath += ".prov"
	}
	return Listing{
		Location: shown(u),
		archive: func(ctx context.Context) ([]byte, error) {
			return w.get(ctx, u, transport.Body{Name: label, Limit: chartfile.MaxArchiveSize})
		},
		provenance: func(ctx context.Context) ([]byte, error) { return w.get(ctx, &provenance, transport.Body{}) },
	}
}

// chartAt downloads an archive, as nothing else tells its name and version.
func (w *web) chartAt(ctx context.Context, address string) (Listing, error) {
	u, err := parseURL(address)
	if err != nil {
		return Listing{}, err
	}
	remote := w.at(u, oci.Login{}).chart(u, shown(u))
	data, err := remote.archive(ctx)
	if err != nil {
		return Listing{}, err
	}
	chart, err := identified(remote.Location, data)
	chart.provenance = remote.provenance
	return chart, err
}
