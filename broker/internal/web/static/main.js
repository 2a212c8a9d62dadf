// The page starts here: a login, and then the shell, which shows one view at a time.

import { startShell } from "./shell.js";
import { findUser } from "./views/login.js";

document.documentElement.dataset.theme = sessionStorage.getItem("theme") ?? "";
startShell(await findUser());
