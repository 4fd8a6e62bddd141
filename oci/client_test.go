package oci_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		t.Fatal(err)
	}
}

// emptyHome hides the logins of whoever runs the tests.
func emptyHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("DOCKER_CONFIG", filepath.Join(home, "docker"))
	t.Setenv("HELM_CONFIG_HOME", filepath.Join(home, "helm"))
	t.Setenv("HELM_REGISTRY_CONFIG", "")
	return home
}

func TestLogins(t *testing.T) {
	server := testserver.NewTLS(t, testserver.RegistryHandler())
	server.Inject(testserver.BasicAuth("me", "secret"))
	auths := func(login string) string {
		return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, server.Host, base64.StdEncoding.EncodeToString([]byte(login)))
	}
	const helm, docker = "helm/registry/config.json", "docker/config.json"
	right := oci.Login{Username: "me", Password: "secret"}
	for name, test := range map[string]struct {
		files  map[string]string
		logins map[string]oci.Login
		denied bool
	}{
		"none":             {denied: true},
		"wrong":            {files: map[string]string{helm: auths("me:wrong-secret")}, denied: true},
		"for another host": {logins: map[string]oci.Login{"127.0.0.1": right}, denied: true},
		"given before Helm's": {
			logins: map[string]oci.Login{server.Host: right},
			files:  map[string]string{helm: auths("me:no")},
		},
		"Helm's before Docker": {files: map[string]string{helm: auths("me:secret"), docker: auths("me:no")}},
		"Docker's":             {files: map[string]string{helm: "", docker: auths("me:secret")}},
		"credential helper": {files: map[string]string{
			docker:                       `{"credsStore":"test"}`,
			"bin/docker-credential-test": "#!/bin/sh\necho '{\"Username\":\"me\",\"Secret\":\"secret\"}'\n",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "credential helper" && runtime.GOOS == "windows" {
				t.Skip("the helper is a shell script")
			}
			home := emptyHome(t)
			t.Setenv("PATH", filepath.Join(home, "bin"))
			for path, text := range test.files {
				writeFile(t, filepath.Join(home, path), text)
			}
			opts := oci.Options{Connection: oci.Connection{CAFile: server.CAFile}, Logins: test.logins}
			store := open(opts, server.OCI("m"))
			_, err := store.Push(t.Context(), oci.PushOptions{}, pair("1.0.0", "")...)
			if test.denied {
				wantError(t, err, oci.ErrDenied, "helm registry login "+server.Host)
				equal(t, "the error shows the password", strings.Contains(err.Error(), "secret"), false)
			} else if err != nil {
				t.Fatal(err)
			}
		})
	}
}

// tokenAuth gives out tokens that are good for a few requests. Like some real
// registries, it denies a token that may not push, since nothing is there to pull.
func tokenAuth(realm string, uses int) testserver.Fault {
	var mu sync.Mutex
	left := map[string]int{}
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch {
		case r.URL.Path == "/token":
			token = fmt.Sprint(len(left), r.URL.Query().Get("scope"))
			left[token] = uses
			fmt.Fprintf(w, `{"token":%q}`, token)
		case left[token] == 0:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="test"`, realm))
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.HasSuffix(token, "pull,push"):
			w.WriteHeader(http.StatusForbidden)
		default:
			left[token]--
			next.ServeHTTP(w, r)
		}
	}
}

func TestTokensAskForPushAndAreRenewed(t *testing.T) {
	emptyHome(t)
	server := testserver.Registry(t)
	server.Inject(tokenAuth(server.URL+"/token", 5))
	store := open(plain, server.OCI("m"))
	for i := range 5 {
		equal(t, "status", push(t, store, oci.PushOptions{}, pair(fmt.Sprint("1.0.", i), "")...), "pushed pushed")
	}
	if tokens := len(server.Requests("/token")); tokens <= 2 {
		t.Errorf("%d tokens: none expired", tokens)
	}
}

func TestTokenThatExpiresDuringRetriesIsRenewed(t *testing.T) {
	emptyHome(t)
	handler := testserver.RegistryHandler()
	push(t, open(plain, testserver.New(t, handler).OCI("m")), oci.PushOptions{}, artifact("app", "1.0.0", ""))
	// Each of the first three tokens is used up by an attempt that finds the registry busy.
	busy := testserver.First(3, testserver.Status(http.StatusServiceUnavailable, ""))
	server := testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { busy(w, r, handler) }))
	server.Inject(tokenAuth(server.URL+"/token", 1))
	_, err := open(plain, server.OCI("m")).Lookup(t.Context(), "app", "1.0.0")
	equal(t, "error", err, nil)
}

func TestReadOnlyAsksForNoPush(t *testing.T) {
	emptyHome(t)
	server := testserver.Registry(t)
	server.Inject(tokenAuth(server.URL+"/token", 5))
	_, err := must(must(oci.NewClient(plain)).ReadOnly(server.OCI("m"))).Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrDenied, "403")
}

func TestDockerHubsLoginUnderEachKey(t *testing.T) {
	hosts := []string{"docker.io", "index.docker.io", "registry-1.docker.io"}
	want := oci.Login{Username: "me", Password: "secret"}
	for _, key := range append(hosts, "https://index.docker.io/v1/", "https://registry-1.docker.io") {
		for _, file := range []string{"helm/registry/config.json", "docker/config.json"} {
			auths := fmt.Sprintf(`{"auths":{%q:{"username":"me","password":"secret"}}}`, key)
			writeFile(t, filepath.Join(emptyHome(t), file), auths)
			client := must(oci.NewClient(oci.Options{}))
			for _, host := range hosts {
				got := must(client.Login(t.Context(), host))
				equal(t, fmt.Sprintf("login for %s under %s in %s", host, key, file), got, want)
			}
			equal(t, "login for another host", must(client.Login(t.Context(), "example.com")), oci.Login{})
		}
	}
}

func TestStandInGetsOnlyItsOwnLogin(t *testing.T) {
	emptyHome(t)
	original, cache := testserver.Registry(t), testserver.Registry(t)
	push(t, open(plain, cache.OCI("cache/m")), oci.PushOptions{}, artifact("app", "1.0.0", ""))
	cache.Inject(testserver.BasicAuth("me", "secret"))
	clientFor := func(loginHost string) *oci.Client {
		opts := plain
		opts.Registries = map[string]string{original.Host: cache.OCI("cache")}
		opts.Logins = map[string]oci.Login{loginHost: {Username: "me", Password: "secret"}}
		return must(oci.NewClient(opts))
	}
	_, err := must(clientFor(original.Host).Source(original.OCI("m"))).Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrNoLogin, cache.Host)
	found := must(must(clientFor(cache.Host).Source(original.OCI("m"))).Lookup(t.Context(), "app", "1.0.0"))
	equal(t, "address", found.Address, cache.Host+"/cache/m/app@"+found.Digest)
	equal(t, "requests to the original", len(original.Requests()), 0)

	_, err = must(clientFor(cache.Host).Destination(original.OCI("m"))).Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrNotFound, original.Host)
}

func TestBadStandIns(t *testing.T) {
	for _, registries := range []map[string]string{
		{"a.example/path": "b.example"},
		{"a.example": "https://b.example"},
		{"a.example": "me:secret@b.example"},
		{"a.example": ""},
		{"docker.io": "a.example", "index.docker.io": "b.example"},
	} {
		_, err := oci.NewClient(oci.Options{Registries: registries})
		wantError(t, err, nil, "registries: ")
		equal(t, "the error shows the secret", strings.Contains(err.Error(), "secret"), false)
	}
}

func TestDenialIsNotAbsence(t *testing.T) {
	emptyHome(t)
	for _, status := range []int{401, 403} {
		server := testserver.Registry(t)
		server.Inject(testserver.On("GET", testserver.Status(status, "DENIED")))
		store := open(plain, server.OCI("m"))
		_, err := store.Lookup(t.Context(), "app", "1.0.0")
		wantError(t, err, oci.ErrDenied)
		_, err = store.Versions(t.Context(), "app")
		wantError(t, err, oci.ErrDenied)
		_, err = store.Push(t.Context(), oci.PushOptions{}, pair("1.0.0", "")...)
		wantError(t, err, oci.ErrDenied)
		equal(t, "writes", len(server.Writes()), 0)
	}
}

func TestPagedTags(t *testing.T) {
	tags := []string{
		"1.0.0", "1.10.0", "1.9.0", "1234567", "2.0.0-rc.1", "latest", "sha256-00.sig", "v1.9.0", "v3.0.0_up1",
	}
	server := testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page := tags[slices.Index(tags, r.URL.Query().Get("last"))+1:]
		if len(page) > 2 {
			page = page[:2]
			w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s>; rel="next"`, r.URL.Path, page[1]))
		}
		fmt.Fprintf(w, `{"tags":%s}`, must(json.Marshal(page)))
	}))
	equal(t, "versions", must(open(plain, server.OCI("m")).Versions(t.Context(), "app")),
		[]string{"v3.0.0+up1", "2.0.0-rc.1", "1.10.0", "1.9.0", "1.0.0"})
}

func TestPlainHTTPOnlyOnRequest(t *testing.T) {
	handler := testserver.RegistryHandler()
	bare, secure := testserver.New(t, handler), testserver.NewTLS(t, handler)
	push(t, open(plain, bare.OCI("m")), oci.PushOptions{}, artifact("app", "1.0.0", ""))
	_, err := open(oci.Options{}, bare.OCI("m")).Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrNoTLS)
	_, err = open(plain, secure.OCI("m")).Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrWantsTLS)

	store := open(oci.Options{Connection: oci.Connection{CAFile: secure.CAFile}}, secure.OCI("m"))
	manifest := must(store.Lookup(t.Context(), "app", "1.0.0"))
	secure.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, bare.URL+r.URL.Path, http.StatusTemporaryRedirect)
	})
	equal(t, "a blob from plain storage", string(must(store.Pull(t.Context(), manifest))), "app")
	_, err = store.Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrNoTLS, "redirects to plain HTTP")
}

func TestBadAddresses(t *testing.T) {
	client := must(oci.NewClient(plain))
	for _, address := range []string{
		"https://host/m", "oci://", "oci://host/Upper", "oci://host/m:1.0.0",
		"oci://me:secret@host/m", "oci://host/m?secret",
	} {
		_, err := client.Destination(address)
		wantError(t, err, nil, "oci://HOST/PATH")
		equal(t, "the error shows the secret", strings.Contains(err.Error(), "secret"), false)
	}
	for _, name := range []string{"../up", "Upper", "a/b", ""} {
		_, err := open(plain, t.TempDir()).Lookup(t.Context(), name, "1.0.0")
		wantError(t, err, nil, "cannot name a chart")
	}
}

func TestTamperedBlob(t *testing.T) {
	server := testserver.Registry(t)
	store := open(plain, server.OCI("m"))
	push(t, store, oci.PushOptions{}, artifact("app", "1.0.0", ""))
	server.Inject(testserver.On("/blobs/", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "bad")
	}))
	_, err := store.Pull(t.Context(), must(store.Lookup(t.Context(), "app", "1.0.0")))
	wantError(t, err, oci.ErrDigest, server.Host)
}
