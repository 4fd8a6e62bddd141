package mirror

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/sign"
)

// withSettings fills in what the options leave unset from the config.
func withSettings(opts Options, config *Config) (Options, error) {
	logins, err := config.logins()
	if err != nil {
		return opts, err
	}
	maps.Copy(logins, opts.Sources.Logins)
	opts.Sources.Logins = logins

	registries := map[string]string{}
	maps.Copy(registries, config.Registries)
	maps.Copy(registries, opts.Sources.Registries)
	opts.Sources.Registries = registries

	connection := &opts.Sources.Connection
	connection.CAFile = cmp.Or(connection.CAFile, config.locate(config.CAFile))
	if connection.CertFile == "" {
		connection.CertFile = config.locate(config.CertFile)
		connection.KeyFile = config.locate(config.KeyFile)
	}

	opts.Verify = overridden(config.policy(config.Verify), opts.Verify)

	// A dry run often belongs to a pull request, which is given no secrets.
	if opts.DryRun {
		return opts, nil
	}
	if opts.Signer.Cosign == nil {
		opts.Signer.Cosign = config.cosignArguments(config.Sign.Cosign)
	}
	if opts.Signer.Key == nil && config.Sign.Key != "" {
		opts.Signer.Key, err = config.signingKey()
	}
	return opts, err
}

// logins reads the credentials from the environment.
func (c *Config) logins() (map[string]oci.Login, error) {
	logins := map[string]oci.Login{}
	faults := c.faults()
	for _, host := range sortedKeys(c.Credentials) {
		read := func(key, variable string) string {
			value, err := readVariable(variable)
			if err != nil {
				faults.Add("credentials."+host+"."+key, "%w", err)
			}
			return value
		}
		credential := c.Credentials[host]
		login := oci.Login{Username: credential.Username}
		if credential.UsernameEnv != "" {
			login.Username = read("usernameEnv", credential.UsernameEnv)
		}
		login.Password = read("passwordEnv", credential.PasswordEnv)
		logins[host] = login
	}
	return logins, faults.Err()
}

// readVariable reads a secret, without the line break that a CI system may have left on it.
func readVariable(name string) (string, error) {
	value := strings.TrimRight(os.Getenv(name), "\r\n")
	if value == "" {
		return "", fmt.Errorf("the environment variable %s is empty or not set", name)
	}
	return value, nil
}

func (c *Config) signingKey() (*sign.Key, error) {
	passphrase := func(string) ([]byte, error) {
		value, err := readVariable(cmp.Or(c.Sign.PassphraseEnv, "HELM_KEY_PASSPHRASE"))
		return []byte(value), err
	}
	key, err := sign.LoadKey(c.locate(c.Sign.Keyring), c.Sign.Key, passphrase)
	if err != nil {
		return nil, c.fault("sign.key", err)
	}
	return key, nil
}

func (c *Config) policy(verify Verify) sign.Policy {
	return sign.Policy{Keyring: c.locate(verify.Keyring), Cosign: c.cosignArguments(verify.Cosign)}
}

// overridden returns base with each check that other has in place of its own.
func overridden(base, other sign.Policy) sign.Policy {
	base.Keyring = cmp.Or(other.Keyring, base.Keyring)
	if other.Cosign != nil {
		base.Cosign = other.Cosign
	}
	return base
}

// cosignArguments returns nil for none. A key file beside the config is preferred to one in the
// current folder, where cosign looks for every other path.
func (c *Config) cosignArguments(args []string) []string {
	if len(args) == 0 {
		return nil
	}
	return sign.MapKeyFile(args, func(path string) string {
		if _, err := os.Stat(c.locate(path)); err == nil {
			return c.locate(path)
		}
		return path
	})
}
