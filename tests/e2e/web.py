"""A program that uses the JSON API, and a person at a browser."""

import json
import urllib.error
import urllib.request

from jsonschema import Draft202012Validator
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


class Api:
    """It holds every answer to what the OpenAPI document says of it."""

    def __init__(self, c, who="", options="", tls=None):
        issued = json.loads(c.out(f"{who} drover web token --json {options}"))
        self.url, self.token = issued["url"], issued["token"]
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        self.document = json.loads(self.fetch("GET", "/openapi.json")[1])
        self.used = set()

    def fetch(self, method, path, data=None):
        request = urllib.request.Request(
            self.url + path, data, {"Authorization": f"Bearer {self.token}"}, method=method
        )
        try:
            response = self.opener.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode()

    def call(self, method, route, body=None, status=None):
        got, text = self.fetch(method, f"/api/v1/{route}", None if body is None else json.dumps(body).encode())
        assert got == status if status else got < 300, f"{method} {route}: {got} {text}"
        kind, _, name = route.partition("?")[0].partition("/")
        path = next(path for path in self.document["paths"] if path.startswith(f"/{kind}/{{" if name else f"/{kind}"))
        refused = self.document["components"]["responses"]["Refused"]
        responses = self.document["paths"][path][method.lower()]["responses"]
        schema = (responses[str(got)] if got < 300 else refused)["content"]["application/json"]["schema"]
        answer = json.loads(text)
        Draft202012Validator({**schema, "components": self.document["components"]}).validate(answer)
        self.used.add((path, method.lower()))
        return answer if got < 300 else answer["error"]

    def get(self, route, status=None):
        return self.call("GET", route, status=status)

    def names(self, query=""):
        return [job["name"] for job in self.get(f"jobs?{query}")["jobs"]]


class Browser:
    def __init__(self, directory):
        options = webdriver.ChromeOptions()
        options.binary_location = "/usr/bin/chromium"
        flags = "headless=new no-sandbox disable-gpu disable-dev-shm-usage no-proxy-server window-size=1280,1000"
        # Chromium calls home unless no name resolves.
        for flag in [
            *flags.split(),
            f"user-data-dir={directory}",
            "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]:
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText.trim())"
        return self.driver.execute_script(script, selector)

    def text(self):
        return self.texts("body")[0]

    def find(self, selector, text=""):
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        return next((element for element in found if text in element.text), None)

    def complaints(self):
        """Exceptions, and whatever the page's security policy has refused."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]
