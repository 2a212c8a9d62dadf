// The page starts here: a login, and then the shell, which shows one view at a time.

import { resumeLogin } from "./api.js";
import { startShell } from "./shell.js";
import { askForLogin } from "./views/login.js";

document.documentElement.dataset.theme = sessionStorage.getItem("theme") ?? "";
startShell((await resumeLogin()) ?? (await askForLogin()));
